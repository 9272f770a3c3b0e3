secretName: tools-rowfence

gateway:
  image: { repository: registry.example.com/rowfence }

settings:
  resource: https://tools.example.com/mcp
  issuers:
    - issuer: https://login.example.com/
      subject_claim: sub

# The example server: the "fleet" target of deploy/Dockerfile.
server:
  port: 3000
  container:
    image: registry.example.com/rowfence-fleet:0.1.0
    command: [node, --import, tsx, fixtures/fleet/main.ts, --host, 127.0.0.1, --port, "3000"]
    resources:
      requests: { cpu: 100m, memory: 128Mi }
      limits: { memory: 512Mi }
