# Each pod has its own copy of the server. Raise this only if the server keeps no MCP session in memory.
replicas: 1

# Required without "servers": the text of the policy. Give it with --set-file policy=policy.yaml.
policy: ""

# Required: the public keys whose binding signatures count, by a name of your choice.
# Give each with --set-file trustedKeys.NAME=.rowfence/keys/signing-XXXXXXXX.pub.jwk.
trustedKeys: {}

# Required: an existing Secret with the keys "seal-key" and "database-url".
secretName: ""

# The keys of rowfence.yaml; "resource" and "issuers" are required.
# The chart sets listen, admin, policy, servers, state, keys, upstream.url and store.url.
settings:
  shutdown_grace_ms: 25000

# More files to put beside rowfence.yaml, in /etc/rowfence, such as a key set or a CA. They go in a ConfigMap.
files: {}

server:
  # Required without "servers": where the server listens, on 127.0.0.1.
  port: null
  # A Kubernetes container; "image" is required. The kubelet cannot reach loopback, so its probes must be "exec".
  container:
    securityContext:
      # Unless the image's USER is a number other than 0, add runAsUser, or the kubelet refuses to start it.
      runAsNonRoot: true
      allowPrivilegeEscalation: false
      capabilities: { drop: [ALL] }

# Several servers, in place of "policy" and "server.port". Each is served at /NAME, and takes "port", "policy",
# "container" (over server.container), and optionally "resource" and "upstream" (its "headers" and "credential").
# They share the pod's loopback, so each can call the others past the gateway: put together only servers that you trust not to.
servers: {}

gateway:
  image:
    # Required: where you pushed the image of deploy/Dockerfile.
    repository: ""
    # Default: the chart's appVersion.
    tag: ""
  resources:
    requests: { cpu: 250m, memory: 256Mi }
    # Keep this well above limits.buffered_bytes, which is 512 MiB by default.
    limits: { memory: 1Gi }
  # For ${NAME} in the settings.
  env: []
  volumeMounts: []

pod:
  annotations: {}
  # More fields of the pod's spec: volumes, imagePullSecrets, serviceAccountName, nodeSelector and so on.
  spec: {}

service:
  type: ClusterIP
  port: 80

# Lists of NetworkPolicy peers. An empty list admits nobody.
networkPolicy:
  # Who may call the gateway.
  clients:
    - namespaceSelector: {}
  # Who may read /metrics, which needs no token.
  monitoring:
    - namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: monitoring } }

# For the Prometheus Operator.
podMonitor:
  enabled: false
  labels: {}

# "rowfence provision", in pods of its own. It runs once it has a key.
provision:
  # By name: { signup: { within: [customers/] } }.
  keys: {}
  # An existing Secret with "signing-key", "database-url" (the operator's role), and "key-NAME" for each key.
  secretName: ""
  # An existing Secret of type kubernetes.io/tls. Without one, it speaks plain HTTP.
  tlsSecretName: ""
  # NetworkPolicy peers that may call it. An empty list admits nobody.
  clients: []
  replicas: 1
  resources:
    requests: { cpu: 100m, memory: 192Mi }
    limits: { memory: 1Gi }
  # For ${NAME} in settings.resource and settings.issuers.
  env: []
  podSpec: {}
