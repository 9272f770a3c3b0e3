# What a reviewer expects of fleet.yaml.
# Run them with: rowfence policy test policies/fleet.yaml policies/fleet.cases.yaml

# Classes
- name: guests see no costs
  scope: stream-state
  streams: [alpha]
  tool: cost_show
  expect: deny
  cause: missing-class
- name: the cost class sees costs
  scope: cost
  streams: [alpha]
  tool: cost_show
  response: { rows: [{ stream: alpha, cents: 200 }] }
  expect: allow
- name: an export needs both classes
  scope: cost
  streams: [alpha]
  tool: board_export
  expect: deny
  cause: missing-class
- name: a tool that the policy does not name is denied
  scope: stream-state cost
  streams: ["*=admin"]
  tool: stream_delete
  expect: deny
  cause: undeclared

# Arguments
- name: a branch covers the streams under it
  scope: stream-state
  streams: [acmeCo/]
  tool: stream_detail
  arguments: { slug: acmeCo/prod/api }
  expect: allow
- name: another tenant's stream cannot be named
  scope: stream-state
  streams: [alpha]
  tool: stream_detail
  arguments: { slug: beta }
  expect: deny
  cause: argument-outside-slice
- name: a writer pauses its own stream
  scope: stream-state
  streams: [alpha=write]
  tool: stream_pause
  arguments: { slug: alpha }
  expect: allow
- name: a stream held for reading cannot be paused
  scope: stream-state
  streams: [alpha=write, beta]
  tool: stream_pause
  arguments: { slug: beta }
  expect: deny
  cause: argument-outside-slice
- name: a pause must name its stream
  scope: stream-state
  streams: [alpha=write]
  tool: stream_pause
  expect: deny
  cause: no-stream-named

# Answers
- name: own rows pass
  scope: stream-state
  streams: [alpha]
  tool: fleet_show
  response: { rows: [{ stream: alpha, state: running }] }
  expect: allow
- name: one foreign row refuses the whole answer
  scope: stream-state
  streams: [alpha]
  tool: fleet_show
  response: { rows: [{ stream: alpha, state: running }, { stream: beta, state: running }] }
  expect: deny
  cause: boundary-violation
- name: a bucket is a stream when the call does not say how to group
  scope: stream-state cost
  streams: [alpha]
  tool: spend_window
  response: { rows: [{ bucket: beta, cents: 1950 }] }
  expect: deny
  cause: boundary-violation
- name: a bucket is no stream when the call groups by model
  scope: stream-state cost
  streams: [alpha]
  tool: spend_window
  arguments: { group_by: model }
  response: { rows: [{ bucket: small, cents: 200 }] }
  expect: allow
