# What a reviewer expects of loki.yaml.
- name: Loki's own "stream" key and label are no tenants
  scope: logs
  streams: [acme]
  tool: query_range
  response: { data: { result: [{ stream: { app: api, stream: stderr }, values: [["1", '{"session":"s-1"}']] }] } }
  expect: allow
- name: a query may span the caller's tenants
  scope: logs
  streams: [acme, beta]
  tool: query
  response: { data: { result: [{ metric: { __tenant_id__: acme } }, { metric: { __tenant_id__: beta } }] } }
  expect: allow
- name: a third tenant refuses the answer
  scope: logs
  streams: [acme, beta]
  tool: series
  response: { data: [{ __tenant_id__: gamma, app: api }] }
  expect: deny
  cause: boundary-violation
- name: a count of streams is no tenant
  scope: logs
  streams: [acme]
  tool: index_stats
  response: { streams: 100, chunks: 1000 }
  expect: allow
- name: a name that Loki could read as another tenant is not sent
  scope: logs
  streams: ["acme:x"]
  tool: labels
  expect: deny
  cause: slice-not-sendable
- name: Loki has no name for every tenant
  scope: logs
  streams: ["*"]
  tool: label_values
  expect: deny
  cause: slice-not-sendable
- name: a writer pushes to its one tenant
  scope: logs
  streams: [acme=write, beta]
  tool: push
  arguments: { streams: [{ stream: { app: api }, values: [["1", started]] }] }
  expect: allow
- name: a reader cannot push
  scope: logs
  streams: [acme]
  tool: push
  expect: deny
  cause: empty-slice
- name: a writer of two tenants must pick one
  scope: logs
  streams: [acme=write, beta=write]
  tool: push
  expect: deny
  cause: slice-not-sendable
- name: a log line that names a tenant does not block a query
  scope: logs
  streams: [acme]
  tool: query_range
  arguments: { query: '{app="api"}', since: 1h, limit: 100 }
  response: { data: { result: [{ stream: { app: api }, values: [["1", '{"__tenant_id__":"x"}']] }] } }
  expect: allow
- name: nor does a line of 600 brackets
  scope: logs
  streams: [acme]
  tool: query_range
  response:
    data:
      result:
        - stream: { app: api }
          values:
            - - "1"
              - &brackets "\
                [[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[\
                [[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[\
                [[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[\
                [[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[\
                [[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[\
                [[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[["
  expect: allow
- name: nor does either block an instant query
  scope: logs
  streams: [acme]
  tool: query
  response: { data: { result: [{ stream: { app: api }, values: [["1", '{"__tenant_id__":"x"}'], ["2", *brackets]] }] } }
  expect: allow
- name: nor does such a label block the list of values
  scope: logs
  streams: [acme]
  tool: label_values
  response: { data: ['{"__tenant_id__":"x"}', *brackets] }
  expect: allow
- name: a third tenant's lines are still refused
  scope: logs
  streams: [acme, beta]
  tool: query_range
  response: { data: { result: [{ stream: { __tenant_id__: gamma }, values: [["1", started]] }] } }
  expect: deny
  cause: boundary-violation
- name: a caller cannot pick the chunks that are read
  scope: logs
  streams: [acme]
  tool: query_range
  arguments: { query: '{app="api"}', storeChunks: x }
  expect: deny
  cause: argument-not-accepted
