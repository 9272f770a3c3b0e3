# The GitHub MCP server (`github-mcp-server http`), v1.10.0 or later, with one GitHub token for all callers in
# `upstream.headers`.
# NOT RUN AGAINST THE REAL THING: written from the source of github/github-mcp-server at 64a49f3, just after v1.10.1.
# Test it with: rowfence policy test policies/github.yaml policies/github.cases.yaml
#
# A stream is a repository (acme/api) and a branch is an owner (acme/). The server reads no slice header, so every tool
# here is one that names its repository in `owner` and `repo`. Bind names in GitHub's own letter case.
#
# `code` is files, commits, branches, tags and releases. `issues` is issues and what is said on pull requests: GitHub
# numbers the two together, so the issue tools read, comment on, edit and close either. The pull request tools need both
# classes, since they show code and also the comments of any issue.
#
# What it cannot fence:
# - `path`, `ref` and `sha` go into GitHub URLs. That ".." in them cannot reach another repository rests on the server
#   and its GitHub library, whose current source refuses it.
# - Forks share their commits, so a `sha` can show code from another repository of the same network. A pull request
#   shows the name, description and changes of the fork that it comes from.
# - GitHub redirects a renamed or transferred repository, and a transferred issue, so an old name reaches the new owner's.
# - Prose, diffs and URLs that mention other repositories. What people wrote is not read, and most answers name no
#   repository under any key, so nearly everything rests on `require`.
# - Text can act on another repository, since every write is made as the token's account. "beta/app#1" in an issue or a
#   comment shows up in that issue's timeline. issue_write can also put "closes beta/app#1" in a pull request's
#   description, which can close that issue when someone merges into the default branch. Neither was tried. Give the
#   token only the repositories and rights that some caller needs.
#
# issue_read refuses an issue whose parent, or a pull request that closes it, is in a repository that the caller lacks.
#
# Left out, and so denied: the search tools, whose query can name any repository; tools that take no repository, such as
# get_me and the notification, gist and project tools; tools that reach a second one (fork_repository, sub_issue_write,
# create_pull_request); file writes, which can change workflows; and every argument that a later version adds.
version: 1
classes: [code, issues]

# Where an answer says which repository something belongs to: a pull request's base, or an issue's parent. No tool
# accepts an argument of these names, and watching the arguments would deny a comment that is JSON. The default keys
# are left out, since none names a repository here.
watch: [{ key: full_name, in: response }, { key: repository, in: response }]

tools:
  get_file_contents:
    classes: [code]
    require: &repository ["{owner}/{repo}"]
    accepts: [path, ref, sha, fields]
    # A file, a commit message or a title can be JSON with a `repository` of its own, as a package.json is.
    ignore: &all
      - { path: "", whole: true, reason: "it names no repository, and holds what people wrote" }
  list_branches: &listing
    classes: [code]
    require: *repository
    accepts: [page, perPage]
    ignore: *all
  list_tags: *listing
  list_releases:
    classes: [code]
    require: *repository
    accepts: [fields, page, perPage]
    ignore: *all
  list_commits:
    classes: [code]
    require: *repository
    accepts: [sha, path, author, since, until, fields, page, perPage]
    ignore: *all
  get_commit:
    classes: [code]
    require: *repository
    accepts: [sha, detail, page, perPage]
    ignore: *all

  list_pull_requests:
    classes: [code, issues]
    require: *repository
    accepts: [state, head, base, sort, direction, fields, page, perPage]
    ignore:
      - { path: /*/head, whole: true, reason: &fork "a pull request may come from anyone's fork" }
      - { path: /*/title, whole: true, reason: &written "people wrote it" }
      - { path: /*/body, whole: true, reason: *written }
      - { path: /*/labels, whole: true, reason: *written }
      - { path: /*/milestone, whole: true, reason: *written }
      - { path: /*/base/repo/description, whole: true, reason: *written }
  pull_request_read:
    classes: [code, issues]
    require: *repository
    accepts: [pullNumber, page, perPage, after]
    arguments:
      method:
        [
          get,
          get_diff,
          get_status,
          get_files,
          get_commits,
          get_review_comments,
          get_reviews,
          get_comments,
          get_check_runs,
        ]
    ignore:
      - { path: /head, whole: true, reason: *fork }
      - { path: /title, whole: true, reason: *written }
      - { path: /body, whole: true, reason: *written }
      - { path: /labels, whole: true, reason: *written }
      - { path: /milestone, whole: true, reason: *written }
      - { path: /base/repo/description, whole: true, reason: *written }
      - { path: /*/body, whole: true, reason: *written }
      - { path: /*/message, whole: true, reason: *written }
      - { path: /*/author, whole: true, reason: *written }
      - { path: /*/filename, whole: true, reason: *written }
      - { path: /*/previous_filename, whole: true, reason: *written }
      - { path: /review_threads, whole: true, reason: *written }
      - { path: /statuses, whole: true, reason: *written }
      - { path: /check_runs, whole: true, reason: *written }

  list_issues:
    classes: [issues]
    require: *repository
    accepts: [state, labels, since, field_filters, orderBy, direction, fields, perPage, after]
    ignore: *all
  issue_read:
    classes: [issues]
    require: *repository
    accepts: [issue_number, page, perPage]
    # Not get_sub_issues: a sub-issue can be in another repository.
    arguments: { method: [get, get_comments, get_labels, get_parent] }
    ignore:
      - { path: /title, whole: true, reason: *written }
      - { path: /body, whole: true, reason: *written }
      - { path: /labels, whole: true, reason: *written }
      - { path: /milestone, whole: true, reason: *written }
      - { path: /field_values, whole: true, reason: *written }
      - { path: /*/body, whole: true, reason: *written }
      - { path: /parent/title, whole: true, reason: *written }
      - { path: /closed_by_pull_requests/references/*/title, whole: true, reason: *written }
  add_issue_comment:
    classes: [issues]
    needs: write
    require: *repository
    accepts: [issue_number, body, reaction, comment_id]
  issue_write:
    classes: [issues]
    needs: write
    require: *repository
    # Not parent_owner and parent_repo, which put the new issue under one in another repository.
    accepts:
      [issue_number, title, body, assignees, labels, milestone, type, state, state_reason, duplicate_of, issue_fields]
    arguments: { method: [create, update] }
