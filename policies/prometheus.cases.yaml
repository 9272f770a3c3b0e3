# What a reviewer expects of prometheus.yaml.
- name: an aggregate passes, since its selector is narrowed
  scope: metrics
  streams: [acme]
  tool: query
  arguments: { query: "sum by (job) (spend)" }
  response: { data: { result: [{ metric: { job: api }, value: [1, "3"] }] } }
  expect: allow
- name: a label called stream or session is no tenant
  scope: metrics
  streams: [acme]
  tool: query_range
  arguments: { query: spend, start: 1, end: 2, step: 1 }
  response: { data: { result: [{ metric: { tenant: acme, stream: stderr, session: s-1 } }] } }
  expect: allow
- name: another tenant's series refuses the answer
  scope: metrics
  streams: [acme]
  tool: query
  arguments: { query: spend }
  response: { data: { result: [{ metric: { tenant: beta } }] } }
  expect: deny
  cause: boundary-violation
- name: a branch covers the tenants under it
  scope: metrics
  streams: [acme/]
  tool: series
  arguments: { "match[]": spend }
  response: { data: [{ tenant: acme/eu }, { tenant: acme/us }] }
  expect: allow
- name: a caller with no tenant gets no query
  scope: metrics
  streams: []
  tool: query
  arguments: { query: spend }
  expect: deny
  cause: empty-slice
- name: an argument that is not listed is denied
  scope: metrics
  streams: [acme]
  tool: query
  arguments: { query: spend, stats: all }
  expect: deny
  cause: argument-not-accepted
- name: label names need no selector of the caller's
  scope: metrics
  streams: [acme]
  tool: labels
  response: { data: [__name__, job, tenant] }
  expect: allow
- name: nor do a label's values
  scope: metrics
  streams: [acme]
  tool: label_values
  response: { data: [api] }
  expect: allow
- name: another tenant's name refuses the list of tenants
  scope: metrics
  streams: [acme]
  tool: tenant_values
  response: { data: [acme, beta] }
  expect: deny
  cause: boundary-violation
- name: metrics need their class
  scope: ""
  streams: [acme]
  tool: labels
  expect: deny
  cause: no-class
