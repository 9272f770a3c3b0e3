# A trial of the gateway in front of the example fleet server. See docs/deploy.md.

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-rowfence: &rowfence
  <<: *confined
  build: { context: ../.., dockerfile: deploy/Dockerfile, target: gateway }
  volumes:
    - ./rowfence.yaml:/etc/rowfence/rowfence.yaml:ro
    - ../../policies/fleet.yaml:/etc/rowfence/policy.yaml:ro
    - state:/var/lib/rowfence

services:
  # Creates the keys and the store on the first start, and changes nothing on later ones.
  init:
    <<: *rowfence
    command: [init]
    network_mode: none

  gateway:
    <<: *rowfence
    depends_on:
      init: { condition: service_completed_successfully }
      fleet: { condition: service_started }
    networks: [front, back]
    ports: ["127.0.0.1:8080:8080"]
    restart: unless-stopped
    # Longer than shutdown_grace_ms.
    stop_grace_period: 30s

  # It trusts the slice header from anyone, so it has no published port and no neighbour but the gateway.
  fleet:
    <<: *confined
    build: { context: ../.., dockerfile: deploy/Dockerfile, target: fleet }
    init: true
    networks: [back]
    restart: unless-stopped
    tmpfs: [/tmp]

networks:
  front: {}
  back: { internal: true }

volumes:
  state: {}
