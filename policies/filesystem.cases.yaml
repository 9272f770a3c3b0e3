# What a reviewer expects of filesystem.yaml.
- name: an own file is read, whatever its name
  scope: files
  streams: [alpha=write]
  tool: read_text_file
  arguments: { path: "/data/alpha/Q1 plan [draft].txt" }
  expect: allow
- name: an own JSON file may hold any path
  scope: files
  streams: [alpha=write]
  tool: read_text_file
  arguments: { path: /data/alpha/a.json }
  response: { content: '{"path":"/data/beta"}' }
  expect: allow
- name: another's file is not read
  scope: files
  streams: [alpha=write]
  tool: read_media_file
  arguments: { path: /data/beta/logo.png }
  expect: deny
  cause: argument-outside-slice
- name: a dot segment does not lead out
  scope: files
  streams: [alpha=write]
  tool: get_file_info
  arguments: { path: /data/alpha/../beta/plan.txt }
  expect: deny
  cause: value-not-like
- name: the folder of all tenants is not listed
  scope: files
  streams: [alpha=write]
  tool: list_directory
  arguments: { path: /data }
  expect: deny
  cause: value-not-like
- name: a longer name is another name
  scope: files
  streams: [alpha=write]
  tool: list_directory_with_sizes
  arguments: { path: /data/alpha2 }
  expect: deny
  cause: argument-outside-slice
- name: the own folder is listed
  scope: files
  streams: [alpha=write]
  tool: directory_tree
  arguments: { path: /data/alpha }
  expect: allow
- name: a relative path would start at /data
  scope: files
  streams: [alpha=write]
  tool: search_files
  arguments: { path: beta, pattern: "**" }
  expect: deny
  cause: value-not-like
- name: every path of a list counts
  scope: files
  streams: [alpha=write]
  tool: read_multiple_files
  arguments: { paths: [/data/alpha/a.txt, /data/beta/plan.txt] }
  expect: deny
  cause: argument-outside-slice
- name: an own file is written
  scope: files
  streams: [alpha=write]
  tool: write_file
  arguments: { path: /data/alpha/a.txt, content: Hello }
  expect: allow
- name: a reader cannot edit
  scope: files
  streams: [alpha=read]
  tool: edit_file
  arguments: { path: /data/alpha/a.txt, edits: [] }
  expect: deny
  cause: empty-slice
- name: no folder is made for another name
  scope: files
  streams: [alpha=write]
  tool: create_directory
  arguments: { path: /data/gamma }
  expect: deny
  cause: argument-outside-slice
- name: a file is not moved to another tenant
  scope: files
  streams: [alpha=write]
  tool: move_file
  arguments: { source: /data/alpha/a.txt, destination: /data/beta/a.txt }
  expect: deny
  cause: argument-outside-slice
