# Grafana Loki with `auth_enabled: true`. A stream here is a Loki tenant, not one of Loki's log streams.
# NOT RUN AGAINST THE REAL THING: written from Loki's HTTP API and multi-tenancy pages, and its source at 65e30f8.
# Test it with: rowfence policy test policies/loki.yaml policies/loki.cases.yaml
#
# What it cannot fence:
# - Loki labels an answer with `__tenant_id__` only when the query spans several tenants. For a caller with one tenant the
#   boundary check is blind, and everything rests on Loki honouring X-Scope-OrgID. With `auth_enabled: false` it ignores
#   the header, every caller reads the same logs, and the gateway cannot tell.
# - The caller writes the query, and can drop or rename that label.
# - What a tenant's own log lines say about other tenants. Lines are not read.
# - Load: use Loki's per-tenant limits.
#
# Labels are read, and `| json` and `| logfmt` make labels of a line's fields. A field named `__tenant_id__`, or one that
# holds deeply nested JSON, then refuses the answer. Name the fields that you want: `| json level, path`. A push
# is read whole, so one that holds such a line is denied.
#
# Left out, and so denied: /tail (a WebSocket), rules, deletion, OTLP, the status and ring pages, and the parameters
# that Loki's own parts send each other (`shards`, `storeChunks`). A push must be plain JSON: the protobuf and
# compressed bodies that log shippers send cannot be checked.
version: 1
classes: [logs]

# The default keys would refuse honest answers: `stream` is a common label ("stderr"), and `streams` is a count.
watch: [__tenant_id__]

# A caller with several tenants needs `multi_tenant_queries_enabled: true`, or picks one with X-Scope-Stream.
slice:
  header: X-Scope-OrgID
  format: list
  separator: "|"
  # No ":". Loki's tenant library can read "acme:x" as a part of the tenant "acme".
  pattern: "^[A-Za-z0-9._-]{1,150}$"

tools:
  query:
    classes: [logs]
    routes: ["GET /loki/api/v1/query"]
    accepts: [query, time, limit, direction]
    ignore: &lines
      - { path: /data/result/*/values, whole: true, reason: "a log line can hold anything, and anyone can cause one" }
  query_range:
    classes: [logs]
    routes: ["GET /loki/api/v1/query_range"]
    accepts: [query, start, end, since, step, interval, limit, direction]
    ignore: *lines
  series:
    classes: [logs]
    routes: ["GET /loki/api/v1/series", "POST /loki/api/v1/series"]
    body: form
    accepts: ["match[]", match, start, end, since]
  labels:
    classes: [logs]
    routes: ["GET /loki/api/v1/labels"]
    accepts: [query, start, end, since]
  label_values:
    classes: [logs]
    routes: ["GET /loki/api/v1/label/:name/values"]
    accepts: [query, start, end, since]
    ignore: [{ path: /data, whole: true, reason: "a label's value can hold anything" }]
  index_stats:
    classes: [logs]
    routes: ["GET /loki/api/v1/index/stats"]
    accepts: [query, start, end, since]
  push:
    classes: [logs]
    needs: write
    routes: ["POST /loki/api/v1/push"]
    accepts: [streams]
    # The body names no tenant. The header alone says whose logs these are, and Loki takes only one for a push.
    rows: upstream
    slice: { format: single }
