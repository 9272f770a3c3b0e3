# Prometheus, with each series labelled `tenant`. Tested against version 2.42.0. It needs 2.24 or later: before that,
# the label routes ignore `match[]`.
# Test it with: rowfence policy test policies/prometheus.yaml policies/prometheus.cases.yaml
#
# Prometheus knows nothing of tenants, so the gateway adds a `tenant` matcher to every selector that a caller sends.
# Let nothing else reach the server. A series with no `tenant` label is seen only by a caller who holds `*`.
#
# What it cannot fence:
# - Who sets the label. Set it in the scrape configuration, and leave `honor_labels` off, or a target can write series
#   as another tenant. Remote write and the Pushgateway take whatever label they are sent.
# - A recording rule that reads several tenants' series and labels the result with one of them.
# - Aggregates and label lists name no tenant, so the boundary check cannot see a fault in the matcher there.
# - Load, and time: one tenant's heavy query slows the others, and how long a regular expression takes depends on
#   everyone's label values.
# - Another server with this API. Thanos, Mimir and VictoriaMetrics have parameters or syntax of their own.
#
# Left out, and so denied: metadata, targets, rules, alerts and the status pages, which show every tenant's; exemplars,
# federation, remote read and write, and the admin API; `stats`, which gives exact timings; and `info()`, which reads
# series that no selector names.
version: 1
classes: [metrics]

watch: [tenant]

tools:
  query:
    classes: [metrics]
    routes: ["GET /api/v1/query", "POST /api/v1/query"]
    body: form
    inject: { argument: query, promql: tenant }
    accepts: [time, timeout, limit, lookback_delta]
  query_range:
    classes: [metrics]
    routes: ["GET /api/v1/query_range", "POST /api/v1/query_range"]
    body: form
    inject: { argument: query, promql: tenant }
    accepts: [start, end, step, timeout, limit, lookback_delta]
  series:
    classes: [metrics]
    routes: ["GET /api/v1/series", "POST /api/v1/series"]
    body: form
    inject: &match { argument: "match[]", promql: tenant }
    accepts: [start, end, limit]
  labels:
    classes: [metrics]
    routes: ["GET /api/v1/labels", "POST /api/v1/labels"]
    body: form
    inject: *match
    accepts: [start, end, limit]
  label_values:
    classes: [metrics]
    routes: ["GET /api/v1/label/:name/values"]
    inject: *match
    accepts: [start, end, limit]
  # This request matches label_values too, and must satisfy both. Its `data` lists tenants; no argument has that name.
  tenant_values:
    classes: [metrics]
    routes: ["GET /api/v1/label/tenant/values"]
    inject: *match
    accepts: [start, end, limit]
    watch: [{ key: data, in: response }]
