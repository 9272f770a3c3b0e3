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
  scope: code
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
