# Gitea's API, with an administrator's token in `upstream.headers`. Tested against version 1.25.5.
# Test it with: rowfence policy test policies/gitea.yaml policies/gitea.cases.yaml
#
# A stream is a Gitea user, with the repositories that the user owns. Bind it in Gitea's own letter case, and never bind
# an administrator. The gateway sends it as `Sudo`, so that each call has only that user's rights. Keep that header:
# made as the administrator, a commit that says "closes beta/app#1" closes beta's issue.
#
# What it cannot fence:
# - Gitea acts on references in prose with that user's rights. "beta/app#1" does nothing if the repository is private,
#   adds a line to the issue's timeline if it is public, and can close the issue if beta has let the user write there.
# - Ids count up across tenants. A fork shows its parent, and a comment its author.
# - The two lists of repositories page over all that the user can see, so a short page shows that others' were dropped.
# - A commit runs the repository's workflows and webhooks, if it has any.
#
# Left out, and so denied: `sudo` and `token` parameters; a commit's `author` and `committer`; assignees; whatever reaches
# a second repository or a URL (forks, pull requests, transfers, dependencies, timelines, migrations, webhooks); and
# the pages of users, organizations and administrators.
version: 1
classes: [code, issues]

# Paths name the owner, and `each` reads it from rows. With no key watched, JSON in an issue's text is only text.
watch: []

slice: { header: Sudo, format: single }

tools:
  # Gitea lists public and shared repositories too. `policy check` warns that paging and `q` can reveal the dropped ones.
  # They can, but under `Sudo` those are only repositories that Gitea lets this user see.
  repo_list:
    classes: [code]
    routes: ["GET /api/v1/user/repos"]
    accepts: [page, limit]
    each: { row: /*, at: /owner/login, else: drop }
  repo_search:
    classes: [code]
    routes: ["GET /api/v1/repos/search"]
    accepts: [q, sort, order, page, limit]
    each: { row: /data/*, at: /owner/login, else: drop }
  repo_get:
    classes: [code]
    routes: ["GET /api/v1/repos/:owner/:name"]
    require: ["{owner}"]
    accepts: []
    each: { row: "", at: /owner/login }
  # `policy check` warns that nothing here names or checks an owner. `Sudo` alone decides whose repository it becomes.
  repo_create:
    classes: [code]
    needs: write
    rows: upstream
    routes: ["POST /api/v1/user/repos"]
    accepts: [name, description, private, auto_init, default_branch]

  code_read:
    classes: [code]
    routes:
      - GET /api/v1/repos/:owner/:name/contents{/*filepath}
      - GET /api/v1/repos/:owner/:name/branches{/*branch}
      - GET /api/v1/repos/:owner/:name/commits
    require: ["{owner}"]
    accepts: [ref, sha, path, since, until, page, limit]
  branch_create:
    classes: [code]
    needs: write
    routes: ["POST /api/v1/repos/:owner/:name/branches"]
    require: ["{owner}"]
    accepts: [new_branch_name, old_ref_name]
  file_write:
    classes: [code]
    needs: write
    routes:
      - POST /api/v1/repos/:owner/:name/contents/*filepath
      - PUT /api/v1/repos/:owner/:name/contents/*filepath
      - DELETE /api/v1/repos/:owner/:name/contents/*filepath
    require: ["{owner}"]
    accepts: [content, message, sha, branch, new_branch]

  issue_list:
    classes: [issues]
    routes: ["GET /api/v1/repos/:owner/:name/issues"]
    require: ["{owner}"]
    accepts: [q, state, type, labels, since, before, page, limit]
    each: { row: /*, at: /repository/owner }
  issue_get:
    classes: [issues]
    routes: ["GET /api/v1/repos/:owner/:name/issues/:index"]
    require: ["{owner}"]
    accepts: []
    each: { row: "", at: /repository/owner }
  # The ids of labels, milestones and comments are global. Gitea itself holds each to the repository in the path.
  issue_write:
    classes: [issues]
    needs: write
    routes: ["POST /api/v1/repos/:owner/:name/issues", "PATCH /api/v1/repos/:owner/:name/issues/:index"]
    require: ["{owner}"]
    accepts: [title, body, state, labels, milestone]
  comment_list:
    classes: [issues]
    routes: ["GET /api/v1/repos/:owner/:name/issues/:index/comments"]
    require: ["{owner}"]
    accepts: [since, before]
  comment_write:
    classes: [issues]
    needs: write
    routes:
      - POST /api/v1/repos/:owner/:name/issues/:index/comments
      - PATCH /api/v1/repos/:owner/:name/issues/comments/:id
      - DELETE /api/v1/repos/:owner/:name/issues/comments/:id
    require: ["{owner}"]
    accepts: [body]
