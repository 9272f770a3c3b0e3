# The MCP filesystem server, run for each tenant on its own folder: deploy/servers/filesystem.yaml has the settings.
# It checks every path as well, so it also fences one shared server on /data, behind a bridge to Streamable HTTP.
# Tested both ways against @modelcontextprotocol/server-filesystem 2026.8.31.
# Test it with: rowfence policy test policies/filesystem.yaml policies/filesystem.cases.yaml
#
# A stream is a folder directly under /data. Callers give absolute paths. The gateway withholds a client's roots, which
# would replace the server's folder for every tenant: never set `mcp.roots: allow` here.
#
# What it cannot fence:
# - Links, where the server is shared. It follows one from /data/alpha to /data/beta. No tool makes links, so let nothing else make them.
# - Disk space and load.
#
# It refuses to write JSON that has a `path` key with any value but an own path, since arguments are read to any depth.
#
# Left out, and so denied: relative paths, "~", dot segments, list_allowed_directories and the deprecated read_file.
version: 1
classes: [files]

# Answers are the tenant's own files, in which no key names a stream. So paths are watched only in the arguments,
# which `policy check` points out for each tool.
watch: []

# The server takes equivalent Unicode spellings for one folder, and some file systems ignore letter case.
slice: { pattern: "^[a-z0-9][a-z0-9_-]*$" }

tools:
  read_text_file:
    classes: [files]
    rows: arguments
    watch: &path [{ key: path, like: "/data/{name}/*", in: arguments }]
    accepts: [path, head, tail]
  read_media_file: &plain { classes: [files], rows: arguments, watch: *path, accepts: [path] }
  get_file_info: *plain
  list_directory: *plain
  list_directory_with_sizes: { classes: [files], rows: arguments, watch: *path, accepts: [path, sortBy] }
  directory_tree: { classes: [files], rows: arguments, watch: *path, accepts: [path, excludePatterns] }
  search_files: { classes: [files], rows: arguments, watch: *path, accepts: [path, pattern, excludePatterns] }
  read_multiple_files:
    classes: [files]
    rows: arguments
    watch: [{ key: paths, like: "/data/{name}/*", in: arguments }]
    accepts: [paths]

  write_file: { classes: [files], needs: write, watch: *path, accepts: [path, content] }
  edit_file: { classes: [files], needs: write, watch: *path, accepts: [path, edits, dryRun] }
  create_directory: { classes: [files], needs: write, watch: *path, accepts: [path] }
  move_file:
    classes: [files]
    needs: write
    watch:
      - { key: source, like: "/data/{name}/*", in: arguments }
      - { key: destination, like: "/data/{name}/*", in: arguments }
    accepts: [source, destination]
