listen: 0.0.0.0:8080
admin: 127.0.0.1:9090
resource: http://127.0.0.1:8080
state: /var/lib/rowfence
servers:
  # Both are the fleet server, so one policy fits both.
  - { path: /live, policy: policy.yaml, upstream: { url: "http://fleet:3000" } }
  - { path: /staging, policy: policy.yaml, upstream: { url: "http://staging:3000" } }
issuers:
  # Trusts "rowfence token mint". Put your identity provider here before it guards real data.
  - local: true
