# The GitHub MCP server (`github-mcp-server http`), with one GitHub token for all callers in `upstream.headers`.
# NOT RUN AGAINST THE REAL THING: written from the documentation and source of github/github-mcp-server at 64a49f3.
# Test it with: rowfence policy test policies/github.yaml policies/github.cases.yaml
#
# A stream is a repository (acme/api) and a branch is an owner (acme/). The server reads no slice header, so every tool
# here is one that names its repository in `owner` and `repo`. Bind names in GitHub's own letter case.
#
# What it cannot fence:
# - `path`, `ref`, `sha` and `branch` go into GitHub URLs. That ".." in them cannot reach another repository rests on
#   the server and its GitHub library, whose current source refuses it. Do not run an old release.
# - Forks share their commits, so a `sha` or a pull request can show code from another repository of the same network.
# - GitHub redirects a renamed or transferred repository, so an old name reaches the new owner's.
# - Prose, diffs and URLs that mention other repositories. Most answers name no repository under any key.
# - Every write is made as the token's account. Give the token only the repositories and rights that some caller needs.
#
# Left out, and so denied: the search tools, whose query can name any repository; tools that take no repository, such as
# get_me and the notification, gist and project tools; tools that reach a second one (fork_repository, sub_issue_write,
# create_pull_request); and file writes, which can change workflows.
version: 1
classes: [code, issues]

# Where an answer says which repository something else belongs to, such as an issue's parent. A JSON file is walked
# like any answer, so get_file_contents watches the arguments only: a package.json has a `repository` of its own.
watch: [full_name, repository]

tools:
  get_file_contents:
    classes: [code]
    require: ["{owner}/{repo}"]
    watch: [{ key: full_name, in: arguments }, { key: repository, in: arguments }]
  list_branches: &code
    classes: [code]
    require: ["{owner}/{repo}"]
  list_tags: *code
  list_releases: *code
  list_commits: *code
  get_commit: *code
  list_pull_requests: *code
  pull_request_read: *code
  list_issues:
    classes: [issues]
    require: ["{owner}/{repo}"]
  issue_read:
    classes: [issues]
    require: ["{owner}/{repo}"]
    # Not get_sub_issues: a sub-issue can be in another repository.
    arguments: { method: [get, get_comments, get_labels, get_parent] }
  add_issue_comment: &issue-write
    classes: [issues]
    needs: write
    require: ["{owner}/{repo}"]
  issue_write: *issue-write
