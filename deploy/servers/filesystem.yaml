# Settings for policies/filesystem.yaml: the MCP filesystem server, with a folder for each tenant under /data.
# Copy this to rowfence.yaml and the policy to policy.yaml, install @modelcontextprotocol/server-filesystem, and run
# "rowfence init". Make a tenant's folder before its first call. For another place, change /data in both files.
resource: http://127.0.0.1:8080/mcp
upstream:
  command: [mcp-server-filesystem, "/data/{name}"]
issuers:
  # Trusts "rowfence token mint". Put your identity provider here before it guards real data.
  - local: true
