# Goes over compose.yaml, and puts a second server behind the same gateway. See docs/deploy.md.

x-settings: &settings
  volumes:
    - ./two-servers.yaml:/etc/rowfence/rowfence.yaml:ro

services:
  init: *settings

  gateway:
    <<: *settings
    depends_on:
      staging: { condition: service_started }
    networks: [front, back, staging]

  # On a network of its own, so that neither server can call the other past the gateway.
  staging:
    build: { context: ../.., dockerfile: deploy/Dockerfile, target: fleet }
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    init: true
    networks: [staging]
    restart: unless-stopped
    tmpfs: [/tmp]

networks:
  staging: { internal: true }
