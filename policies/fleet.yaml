# The policy for the fleet server (`npm run fleet`).
# Test it with: rowfence policy test policies/fleet.yaml policies/fleet.cases.yaml
version: 1
classes: [stream-state, cost]
guest: stream-state

tools:
  fleet_show:
    classes: [stream-state]
    routes: ["GET /fleet"]
  stream_detail:
    classes: [stream-state]
    routes: ["GET /streams/:slug"]
    # Whether a stream exists is data, so "missing" looks the same as "not yours".
    not_found: [{ status: 404 }, { error_text: "no such stream" }]
  # To keep the example small, the guest class can pause. Give a real write a class of its own.
  stream_pause:
    classes: [stream-state]
    needs: write
    routes: ["POST /streams/:slug/pause"]
  cost_show:
    classes: [cost]
    routes: ["GET /cost"]
  spend_window:
    classes: [stream-state, cost]
    routes: ["GET /spend"]
    # A bucket is a stream's slug, unless the call groups by something else.
    watch: [{ key: bucket, unless: { group_by: [model, day] } }]
  board_export:
    classes: [stream-state, cost]
    routes: ["GET /export"]
    # The answer is CSV, which the gateway cannot check. Only the server's narrowing keeps its rows apart.
    opaque: allow

# Open to anyone and unread, since it holds no rows.
passthrough:
  - { route: "GET /health", access: public }
