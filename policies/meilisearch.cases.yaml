# What a reviewer expects of meilisearch.yaml.
- name: a search may have a filter of its own
  scope: products
  streams: [alpha=write]
  tool: search
  arguments: { q: lamp, filter: "price < 20" }
  response: { hits: [{ id: 1, org: alpha }] }
  expect: allow
- name: a foreign hit refuses the answer
  scope: products
  streams: [alpha=write]
  tool: search
  arguments: { q: lamp }
  response: { hits: [{ id: 1, org: alpha }, { id: 2, org: beta }] }
  expect: deny
  cause: foreign-row
- name: a highlighted org is no foreign name
  scope: products
  streams: [alpha=write]
  tool: search
  arguments: { q: alpha, attributesToHighlight: [org] }
  response: { hits: [{ org: alpha, _formatted: { org: <em>alpha</em> } }] }
  expect: allow
- name: a name that Meilisearch would take for another is not sent
  scope: products
  streams: [Beta]
  tool: search
  arguments: { q: lamp }
  expect: deny
  cause: slice-not-sendable
- name: facets are searched under the filter
  scope: products
  streams: [alpha=write]
  tool: facet_search
  arguments: { facetName: kind }
  response: { facetHits: [{ value: lamp, count: 1 }] }
  expect: allow
- name: a selection of fields cannot hide the owner
  scope: products
  streams: [alpha=write]
  tool: document_list
  arguments: { fields: [title] }
  response: { results: [{ title: Lamp }] }
  expect: deny
  cause: foreign-row
- name: another's document is not shown
  scope: products
  streams: [alpha=write]
  tool: document_get
  response: { id: 2, org: beta }
  expect: deny
  cause: foreign-row
- name: an own document can be changed
  scope: products
  streams: [alpha=write]
  tool: document_change
  arguments: { id: 1, price: 9 }
  lookups: { /indexes/products/documents/1: { org: alpha } }
  expect: allow
- name: another's cannot
  scope: products
  streams: [alpha=write]
  tool: document_change
  arguments: { id: 2, price: 0 }
  lookups: { /indexes/products/documents/2: { org: beta } }
  expect: deny
  cause: owner-not-held
- name: a document cannot be given away
  scope: products
  streams: [alpha=write]
  tool: document_change
  arguments: { id: 1, org: beta }
  expect: deny
  cause: argument-not-accepted
- name: deleting by filter is for an admin
  scope: products
  streams: [alpha=write]
  tool: document_delete_matching
  arguments: { filter: "kind = lamp" }
  expect: deny
  cause: empty-slice
