# What a reviewer expects of github.yaml.
- name: an owner covers its repositories
  scope: code
  streams: [acme/]
  tool: list_branches
  arguments: { owner: acme, repo: api }
  expect: allow
- name: another owner's repository of the same name is not covered
  scope: code
  streams: [acme/api]
  tool: list_tags
  arguments: { owner: beta, repo: api }
  expect: deny
  cause: argument-outside-slice
- name: a repository does not cover its siblings
  scope: code
  streams: [acme/api]
  tool: list_releases
  arguments: { owner: acme, repo: billing }
  expect: deny
  cause: argument-outside-slice
- name: both parts must be there
  scope: code
  streams: [acme/]
  tool: list_commits
  arguments: { owner: acme }
  expect: deny
  cause: argument-not-allowed
- name: a part cannot hold a path
  scope: code
  streams: [acme/]
  tool: get_commit
  arguments: { owner: acme, repo: ../beta/api, sha: main }
  expect: deny
  cause: argument-not-allowed
- name: a file's own keys are not repositories
  scope: code
  streams: [acme/api]
  tool: get_file_contents
  arguments: { owner: acme, repo: api, path: package.json }
  response: { name: api, repository: "github:acme/api" }
  expect: allow
- name: code needs its class
  scope: issues
  streams: [acme/api]
  tool: list_pull_requests
  arguments: { owner: acme, repo: api }
  expect: deny
  cause: missing-class
- name: a pull request of the caller's repository passes
  scope: code issues
  streams: [acme/api]
  tool: pull_request_read
  arguments: { method: get, owner: acme, repo: api, pullNumber: 7 }
  response: { number: 7, title: Fix the build }
  expect: allow
- name: issues of the caller's repository pass
  scope: issues
  streams: [acme/api]
  tool: list_issues
  arguments: { owner: acme, repo: api }
  expect: allow
- name: a parent issue in another repository refuses the answer
  scope: issues
  streams: [acme/api]
  tool: issue_read
  arguments: { method: get_parent, owner: acme, repo: api, issue_number: 7 }
  response: { parent: { number: 1, repository: beta/plans } }
  expect: deny
  cause: boundary-violation
- name: sub-issues are not listed
  scope: issues
  streams: [acme/api]
  tool: issue_read
  arguments: { method: get_sub_issues, owner: acme, repo: api, issue_number: 7 }
  expect: deny
  cause: argument-not-allowed
- name: a writer comments
  scope: issues
  streams: [acme/api=write]
  tool: add_issue_comment
  arguments: { owner: acme, repo: api, issue_number: 7, body: Done }
  expect: allow
- name: a repository held for reading takes no issue
  scope: issues
  streams: [acme/api=write, acme/web]
  tool: issue_write
  arguments: { method: create, owner: acme, repo: web, title: Hello }
  expect: deny
  cause: argument-outside-slice
- name: search is denied
  scope: code issues
  streams: [acme/]
  tool: search_issues
  arguments: { owner: acme, repo: api, query: "repo:beta/api" }
  expect: deny
  cause: undeclared
- name: a writer opens an issue
  scope: issues
  streams: [acme/api=write]
  tool: issue_write
  arguments: { method: create, owner: acme, repo: api, title: Hello, body: It broke, labels: [bug] }
  expect: allow
- name: a new issue cannot be put under one in another repository
  scope: issues
  streams: [acme/api=write]
  tool: issue_write
  arguments:
    { method: create, owner: acme, repo: api, title: Hi, parent_issue_number: 1, parent_owner: beta, parent_repo: api }
  expect: deny
  cause: argument-not-accepted
- name: nor under one in a sibling
  scope: issues
  streams: [acme/api=write]
  tool: issue_write
  arguments: { method: create, owner: acme, repo: api, title: Hi, parent_repo: billing }
  expect: deny
  cause: argument-not-accepted
- name: an argument that the server adds later is denied
  scope: code
  streams: [acme/api]
  tool: list_branches
  arguments: { owner: acme, repo: api, other_repo: beta/api }
  expect: deny
  cause: argument-not-accepted
- name: a pull request from a fork does not refuse the list
  scope: code issues
  streams: [acme/api]
  tool: list_pull_requests
  arguments: { owner: acme, repo: api }
  response: [{ head: { repo: { full_name: stranger/api } }, base: { repo: { full_name: acme/api } } }]
  expect: allow
- name: a pull request from a fork can be read
  scope: code issues
  streams: [acme/api]
  tool: pull_request_read
  arguments: { method: get, owner: acme, repo: api, pullNumber: 7 }
  response: { head: { repo: { full_name: stranger/api } }, base: { repo: { full_name: acme/api } } }
  expect: allow
- name: a pull request into another repository refuses the list
  scope: code issues
  streams: [acme/api]
  tool: list_pull_requests
  arguments: { owner: acme, repo: api }
  response: [{ base: { repo: { full_name: beta/api } } }]
  expect: deny
  cause: boundary-violation
- name: a pull request into another repository cannot be read
  scope: code issues
  streams: [acme/api]
  tool: pull_request_read
  arguments: { method: get, owner: acme, repo: api, pullNumber: 7 }
  response: { base: { repo: { full_name: beta/api } } }
  expect: deny
  cause: boundary-violation
- name: a comment that is JSON does not refuse an issue's comments
  scope: issues
  streams: [acme/api]
  tool: issue_read
  arguments: { method: get_comments, owner: acme, repo: api, issue_number: 7 }
  response: [{ id: 1, body: &json '{"repository": "beta/api"}' }]
  expect: allow
- name: nor a pull request's
  scope: code issues
  streams: [acme/api]
  tool: pull_request_read
  arguments: { method: get_comments, owner: acme, repo: api, pullNumber: 7 }
  response: [{ id: 1, body: *json }]
  expect: allow
- name: nor its review threads
  scope: code issues
  streams: [acme/api]
  tool: pull_request_read
  arguments: { method: get_review_comments, owner: acme, repo: api, pullNumber: 7 }
  response: { review_threads: [{ comments: [{ body: *json }] }] }
  expect: allow
- name: an issue that is JSON does not refuse the list
  scope: issues
  streams: [acme/api]
  tool: list_issues
  arguments: { owner: acme, repo: api }
  response: { issues: [{ title: *json, body: *json }] }
  expect: allow
- name: a pull request that is JSON does not refuse the list
  scope: code issues
  streams: [acme/api]
  tool: list_pull_requests
  arguments: { owner: acme, repo: api }
  response: [{ title: *json, body: *json, labels: [*json] }]
  expect: allow
- name: a commit message that is JSON does not refuse the list
  scope: code
  streams: [acme/api]
  tool: list_commits
  arguments: { owner: acme, repo: api }
  response: [{ commit: { message: *json } }]
  expect: allow
- name: the code class does not read an issue's comments through a pull request tool
  scope: code
  streams: [acme/api]
  tool: pull_request_read
  arguments: { method: get_comments, owner: acme, repo: api, pullNumber: 7 }
  expect: deny
  cause: missing-class
- name: the code class does not read what is said on pull requests
  scope: code
  streams: [acme/api]
  tool: list_pull_requests
  arguments: { owner: acme, repo: api }
  expect: deny
  cause: missing-class
- name: the issues class does not read a diff
  scope: issues
  streams: [acme/api]
  tool: pull_request_read
  arguments: { method: get_diff, owner: acme, repo: api, pullNumber: 7 }
  expect: deny
  cause: missing-class
- name: a writer may post a comment that is JSON
  scope: issues
  streams: [acme/api=write]
  tool: add_issue_comment
  arguments: { owner: acme, repo: api, issue_number: 7, body: *json }
  expect: allow
