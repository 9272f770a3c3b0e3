# json-server: `invoices` that have an `org` and `comments` that have an `invoiceId`. Tested against version 0.17.4.
# Test it with: rowfence policy test policies/json-server.yaml policies/json-server.cases.yaml
#
# A stream is an invoice's `org`, bound by name: "*" or a branch lists nothing. A comment goes with its invoice.
#
# What it cannot fence:
# - Ids count up across tenants, so they show how many rows the others have. The highest is used again once deleted.
# - Any DELETE makes json-server remove every row, of any tenant, whose parent is already gone.
# - A comment posted as a list is stored with no `invoiceId`. Everyone sees it for as long as no comment has one.
#
# Left out, and so denied: /db, PUT, the list of all comments, `_embed` and `_expand` (they join other rows), `*_like`
# (it runs the caller's regular expression), and choosing a new row's `id`.
version: 1
classes: [invoices]
watch: [org]

tools:
  # The server can filter by `org`, so the gateway adds that filter, and then checks every row.
  invoice_list:
    classes: [invoices]
    routes: ["GET /invoices"]
    inject: org
    accepts: [q, title, amount, amount_gte, amount_lte, _sort, _order, _page, _limit]
    each: { row: /*, at: /org }
  invoice_get:
    classes: [invoices]
    routes: ["GET /invoices/:id"]
    accepts: []
    each: { row: "", at: /org }
  invoice_create:
    classes: [invoices]
    needs: write
    routes: ["POST /invoices"]
    inject: org
    slice: { format: single } # "alpha", not ["alpha"]. A caller with several picks one with X-Scope-Stream.
    accepts: [title, amount]
  # The answer to a write comes too late to check, so the gateway first asks whose row it is.
  invoice_change:
    classes: [invoices]
    needs: write
    routes: ["PATCH /invoices/:id", "DELETE /invoices/:id"]
    owner: { get: "/invoices/{id}", at: /org }
    accepts: [title, amount]

  # The invoice is named in the path, because the server ignores a query's parameters after the first 1,000.
  comment_list:
    classes: [invoices]
    routes: ["GET /invoices/:invoiceId/comments"]
    owner: { get: "/invoices/{invoiceId}", at: /org }
    accepts: [_page, _limit]
  comment_create:
    classes: [invoices]
    needs: write
    routes: ["POST /comments"]
    owner: { get: "/invoices/{invoiceId}", at: /org }
    accepts: [body]
  comment_change:
    classes: [invoices]
    needs: write
    routes: ["PATCH /comments/:id", "DELETE /comments/:id"]
    owner: { get: "/comments/{id}", at: /invoiceId, then: { get: "/invoices/{found}", at: /org } }
    accepts: [body]
