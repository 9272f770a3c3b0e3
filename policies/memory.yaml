# The MCP memory server, run once for each session with a file for each tenant: deploy/servers/memory.yaml has the
# settings. Tested against @modelcontextprotocol/server-memory 2026.8.31.
# Test it with: rowfence policy test policies/memory.yaml policies/memory.cases.yaml
#
# Its notes say nothing of whose they are, so only the file keeps tenants apart, and this policy refuses to load in
# front of a shared server.
#
# What it cannot fence:
# - The server rewrites its whole file with no lock, so two writes of one tenant at once can lose one.
# - Disk space and load.
version: 1
isolated: true
classes: [memory]
watch: []

# Some file systems ignore letter case.
slice: { pattern: "^[a-z0-9][a-z0-9_-]*$" }

tools:
  read_graph: { classes: [memory], accepts: [] }
  search_nodes: { classes: [memory], accepts: [query] }
  open_nodes: { classes: [memory], accepts: [names] }

  create_entities: { classes: [memory], needs: write, rows: upstream, accepts: [entities] }
  create_relations: { classes: [memory], needs: write, rows: upstream, accepts: [relations] }
  add_observations: { classes: [memory], needs: write, rows: upstream, accepts: [observations] }
  delete_entities: { classes: [memory], needs: write, rows: upstream, accepts: [entityNames] }
  delete_observations: { classes: [memory], needs: write, rows: upstream, accepts: [deletions] }
  delete_relations: { classes: [memory], needs: write, rows: upstream, accepts: [relations] }

resources:
  memory://knowledge-graph: { classes: [memory] }
