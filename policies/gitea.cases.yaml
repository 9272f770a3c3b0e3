# What a reviewer expects of gitea.yaml.
- name: others' repositories are dropped from the list
  scope: code issues
  streams: [alpha=write]
  tool: repo_list
  response: [{ owner: { login: alpha } }, { owner: { login: beta } }]
  expect: allow
- name: a caller cannot act as someone else
  scope: code issues
  streams: [alpha=write]
  tool: repo_list
  arguments: { sudo: beta }
  expect: deny
  cause: argument-not-accepted
- name: a caller with two users must pick one
  scope: code issues
  streams: [alpha, beta]
  tool: repo_list
  expect: deny
  cause: slice-not-sendable
- name: a search cannot ask for a user's repositories
  scope: code issues
  streams: [alpha=write]
  tool: repo_search
  arguments: { uid: 3 }
  expect: deny
  cause: argument-not-accepted
- name: an own repository is shown
  scope: code issues
  streams: [alpha=write]
  tool: repo_get
  arguments: { owner: alpha }
  response: { owner: { login: alpha } }
  expect: allow
- name: an answer about another's is refused
  scope: code issues
  streams: [alpha=write]
  tool: repo_get
  arguments: { owner: alpha }
  response: { owner: { login: beta } }
  expect: deny
  cause: foreign-row
- name: a repository can be made
  scope: code issues
  streams: [alpha=write]
  tool: repo_create
  arguments: { name: app, private: true }
  expect: allow
- name: another's code is not read
  scope: code issues
  streams: [alpha=write]
  tool: code_read
  arguments: { owner: beta }
  expect: deny
  cause: argument-outside-slice
- name: the class for issues does not open code
  scope: issues
  streams: [alpha=write]
  tool: code_read
  arguments: { owner: alpha }
  expect: deny
  cause: missing-class
- name: a reader makes no branch
  scope: code issues
  streams: [alpha=read]
  tool: branch_create
  arguments: { owner: alpha, new_branch_name: fix }
  expect: deny
  cause: empty-slice
- name: a commit cannot claim an author
  scope: code issues
  streams: [alpha=write]
  tool: file_write
  arguments: { owner: alpha, author: { name: beta } }
  expect: deny
  cause: argument-not-accepted
- name: JSON in an issue is only text
  scope: code issues
  streams: [alpha=write]
  tool: issue_list
  arguments: { owner: alpha }
  response: [{ repository: { owner: alpha }, body: '{"owner":"beta"}' }]
  expect: allow
- name: another's issue is not shown
  scope: code issues
  streams: [alpha=write]
  tool: issue_get
  arguments: { owner: beta }
  expect: deny
  cause: argument-outside-slice
- name: an own issue can be closed
  scope: code issues
  streams: [alpha=write]
  tool: issue_write
  arguments: { owner: alpha, state: closed }
  expect: allow
- name: another's comments are not listed
  scope: code issues
  streams: [alpha=write]
  tool: comment_list
  arguments: { owner: beta }
  expect: deny
  cause: argument-outside-slice
- name: nor added to
  scope: code issues
  streams: [alpha=write]
  tool: comment_write
  arguments: { owner: beta, body: Hello }
  expect: deny
  cause: argument-outside-slice
