# Settings for policies/memory.yaml: the MCP memory server, with a file for each tenant in the folder /data.
# Copy this to rowfence.yaml and the policy to policy.yaml, install @modelcontextprotocol/server-memory, and run
# "rowfence init".
resource: http://127.0.0.1:8080/mcp
upstream:
  command: [mcp-server-memory]
  # The server would look for a relative path among its own installed files.
  env: { MEMORY_FILE_PATH: "/data/{name}.jsonl" }
issuers:
  # Trusts "rowfence token mint". Put your identity provider here before it guards real data.
  - local: true
