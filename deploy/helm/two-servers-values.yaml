secretName: tools-rowfence

gateway:
  image: { repository: registry.example.com/rowfence }

settings:
  resource: https://tools.example.com
  issuers:
    - issuer: https://login.example.com/
      subject_claim: sub

# Served at /live and /staging. Give each policy with --set-file servers.NAME.policy=FILE.
servers:
  live:
    port: 3000
    container:
      image: registry.example.com/rowfence-fleet:0.1.0
      command: [node, --import, tsx, fixtures/fleet/main.ts, --host, 127.0.0.1, --port, "3000"]
  staging:
    port: 3001
    container:
      image: registry.example.com/rowfence-fleet:0.1.0
      command: [node, --import, tsx, fixtures/fleet/main.ts, --host, 127.0.0.1, --port, "3001"]
