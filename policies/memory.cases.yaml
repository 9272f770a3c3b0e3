# What a reviewer expects of memory.yaml.
- name: a reader reads the graph
  scope: memory
  streams: [alpha=read]
  tool: read_graph
  arguments: {}
  expect: allow
- name: a reader searches
  scope: memory
  streams: [alpha=read]
  tool: search_nodes
  arguments: { query: merger }
  expect: allow
- name: an argument that the server may add later is refused
  scope: memory
  streams: [alpha=write]
  tool: open_nodes
  arguments: { names: [a], file: beta.jsonl }
  expect: deny
  cause: argument-not-accepted
- name: a writer adds a note
  scope: memory
  streams: [alpha=write]
  tool: create_entities
  arguments: { entities: [{ name: a, entityType: note, observations: [] }] }
  expect: allow
- name: a writer relates notes
  scope: memory
  streams: [alpha=write]
  tool: create_relations
  arguments: { relations: [{ from: a, to: b, relationType: cites }] }
  expect: allow
- name: a reader cannot add to a note
  scope: memory
  streams: [alpha=read]
  tool: add_observations
  arguments: { observations: [] }
  expect: deny
  cause: empty-slice
- name: a reader cannot delete a note
  scope: memory
  streams: [alpha=read]
  tool: delete_entities
  arguments: { entityNames: [] }
  expect: deny
  cause: empty-slice
- name: a reader cannot delete part of a note
  scope: memory
  streams: [alpha=read]
  tool: delete_observations
  arguments: { deletions: [] }
  expect: deny
  cause: empty-slice
- name: a reader cannot delete a relation
  scope: memory
  streams: [alpha=read]
  tool: delete_relations
  arguments: { relations: [] }
  expect: deny
  cause: empty-slice
