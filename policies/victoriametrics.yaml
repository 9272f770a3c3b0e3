# Single-node VictoriaMetrics behind vmauth, with each series labelled `tenant`. Tested against version 1.79.5.
# Test it with: rowfence policy test policies/victoriametrics.yaml policies/victoriametrics.cases.yaml
#
# The gateway sends the caller's one stream as vmauth's bearer token, and vmauth adds the filter:
#
#   users:
#     - bearer_token: acme
#       url_prefix: http://127.0.0.1:8428?extra_label=tenant=acme
#
# That token is a name, not a secret: let nothing but the gateway reach vmauth, and nothing but vmauth reach the database.
#
# What it cannot fence:
# - The caller writes the query. If vmauth's filter is missing, `sum(up)` or `label_del(up, "tenant")` returns other
#   tenants' numbers with no `tenant` label for the check to see. The check notices a missing filter; it does not replace one.
# - Label names, and the values of labels other than `tenant`, name no tenant. Only the filter keeps them apart.
# - A series with no `tenant` label belongs to nobody, and passes the check.
# - Load: one tenant's heavy query slows the others.
#
# Left out, and so denied: writes, deletion, /api/v1/series/count (it ignores the filter), and the status pages, some of
# which list other tenants' queries.
version: 1
classes: [metrics]

# No caller has a use for vmauth's own parameters. What they hold is never a stream's name, so watching them denies
# them, and the fence does not depend on how a version merges them with vmauth's. The default keys are left out,
# since here they would be ordinary labels.
watch: [tenant, extra_label, extra_filters]

slice:
  header: Authorization
  format: single
  template: "Bearer {name}"

tools:
  query:
    classes: [metrics]
    routes: ["GET /api/v1/query", "POST /api/v1/query"]
    body: form
  query_range:
    classes: [metrics]
    routes: ["GET /api/v1/query_range", "POST /api/v1/query_range"]
    body: form
  series:
    classes: [metrics]
    routes: ["GET /api/v1/series", "POST /api/v1/series"]
    body: form
  export:
    classes: [metrics]
    routes: ["GET /api/v1/export"]
  labels:
    classes: [metrics]
    routes: ["GET /api/v1/labels", "POST /api/v1/labels"]
    body: form
  label_values:
    classes: [metrics]
    routes: ["GET /api/v1/label/:name/values"]
  # This request matches label_values too, and must satisfy both. Its `data` lists tenants; no argument has that name.
  tenant_values:
    classes: [metrics]
    routes: ["GET /api/v1/label/tenant/values"]
    watch: [{ key: data, in: response }]
