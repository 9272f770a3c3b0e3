# What a reviewer expects of victoriametrics.yaml.
- name: own series pass
  scope: metrics
  streams: [acme]
  tool: query
  arguments: { query: up }
  response: { data: { result: [{ metric: { __name__: up, tenant: acme }, value: [1, "1"] }] } }
  expect: allow
- name: another tenant's series refuses the answer
  scope: metrics
  streams: [acme]
  tool: query_range
  response: { data: { result: [{ metric: { tenant: acme } }, { metric: { tenant: beta } }] } }
  expect: deny
  cause: boundary-violation
- name: an aggregate names no tenant, so the check is blind to it
  scope: metrics
  streams: [acme]
  tool: query
  response: { data: { result: [{ metric: {}, value: [1, "43"] }] } }
  expect: allow
- name: a label called "stream" is only a label
  scope: metrics
  streams: [acme]
  tool: series
  response: { data: [{ tenant: acme, stream: stderr }] }
  expect: allow
- name: an export is checked like a query
  scope: metrics
  streams: [acme]
  tool: export
  response: { metric: { tenant: beta }, values: [1] }
  expect: deny
  cause: boundary-violation
- name: a caller cannot send its own extra_label
  scope: metrics
  streams: [acme]
  tool: query
  arguments: { query: up, extra_label: tenant=beta }
  expect: deny
  cause: argument-outside-slice
- name: a caller cannot send its own extra_filters
  scope: metrics
  streams: [acme]
  tool: labels
  arguments: { extra_filters: ['{tenant="beta"}'] }
  expect: deny
  cause: argument-outside-slice
- name: the values of an ordinary label pass
  scope: metrics
  streams: [acme]
  tool: label_values
  arguments: { name: job }
  response: { data: [api, worker] }
  expect: allow
- name: the values of the tenant label are tenants
  scope: metrics
  streams: [acme]
  tool: tenant_values
  response: { data: [acme, beta] }
  expect: deny
  cause: boundary-violation
- name: a caller with two tenants must pick one
  scope: metrics
  streams: [acme, beta]
  tool: query
  expect: deny
  cause: slice-not-sendable
- name: no token stands for every tenant
  scope: metrics
  streams: ["*"]
  tool: query
  expect: deny
  cause: slice-not-sendable
