import { stringify } from 'yaml';

/** `upstream` is that key's value. Its texts stay as they are given: none is read as a variable. */
export function starterSettings(upstream: object = { url: 'http://127.0.0.1:3000' }): string {
  const written = stringify({ upstream }, { lineWidth: 0 }).replaceAll('${', () => '$${');
  return `# Where the gateway listens, which server it guards, and whose tokens it accepts.
listen: 127.0.0.1:8080
admin: 127.0.0.1:9090 # /healthz, /readyz and /metrics
resource: http://127.0.0.1:8080/mcp # the public URL, and the audience of tokens
policy: policy.yaml
state: .rowfence # holds private keys: keep it out of version control
${written}rate: # for each tenant; past a limit, its requests get 429
  denials: 60/m # the brake on a caller who guesses at other tenants' data by what gets refused
  # calls: 600/m
  # concurrent: 64 # also bounds the guesses that can be under way before the brake acts
issuers:
  # Trusts "rowfence token mint". Before going live, replace it with your identity provider:
  - local: true
  # - issuer: https://login.example.com/
  #   subject_claim: sub # the claim that picks the binding
`;
}

export const STARTER_POLICY = `# Who may call what. Anything that is not named here is denied.
# "rowfence policy scaffold" drafts the tools from your server's own list.
version: 1
classes: [stream-state, cost] # kinds of data, and the OAuth scopes that grant them
guest: stream-state
tools: {}
# tools:
#   fleet_show:
#     classes: [stream-state]
#     routes: ["GET /fleet"] # the same tool over plain HTTP
#   stream_pause:
#     classes: [stream-state]
#     needs: write
`;
