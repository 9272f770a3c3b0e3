/** Files that use every key, and edits that make them invalid. `structural` ones are visible to a JSON Schema too. */

export const MINIMAL_SETTINGS = {
  resource: 'https://tools.example.com/mcp',
  upstream: { url: 'http://127.0.0.1:3000' },
  issuers: [{ local: true }],
};

const ISSUER = { issuer: 'https://login.example.com/', subject_claim: 'sub' };

export const FULL_SETTINGS = {
  listen: '[::1]:0',
  admin: 'localhost:${PORT}',
  tls: { cert: 'tls/cert.pem', key: '/etc/key.pem' },
  resource: 'https://tools.example.com/mcp',
  policy: '../policy.yaml',
  state: 'state',
  upstream: {
    url: 'HTTPS://Upstream.example.com:443/',
    headers: { Authorization: 'Bearer ${SECRET}' },
    tls: { ca: 'ca.pem', cert: 'client.pem', key: 'client.key' },
  },
  issuers: [
    ISSUER,
    {
      issuer: 'urn:b',
      subject_claim: ['org_id', '/a/b'],
      jwks: 'jwks.json',
      audience: false,
      require: { use: 'access', ver: [1, true] },
    },
    {
      issuer: 'urn:c',
      subject_claim: 'azp',
      jwks: 'http://127.0.0.1:1/keys',
      audience: 'api',
      classes_claim: 'roles',
      class_prefix: 'tools/',
    },
  ],
  origins: ['HTTPS://App.Example.com/'],
  forward_headers: ['Idempotency-Key'],
  store: { url: '${DATABASE_URL}', max_stale_ms: '${PORT}' },
  ledger: { keep: '1d' },
  keys: { trusted: ['old.pub.jwk'], seal: '${SECRET}' },
  shutdown_grace_ms: 0,
  limits: {
    request_bytes: 9,
    response_bytes: 8,
    buffered_bytes: 7,
    depth: 1000,
    upstream_timeout_ms: 5,
    request_timeout_ms: 4,
  },
};

const upstream = (keys) => ({ upstream: { ...MINIMAL_SETTINGS.upstream, ...keys } });
const issuer = (keys) => ({ issuers: [{ ...ISSUER, ...keys }] });

const servers = (...entries) => ({
  resource: 'https://tools.example.com',
  upstream: undefined,
  servers: entries.map((entry) => ({ path: '/a', policy: 'a.yaml', upstream: { url: 'http://a' }, ...entry })),
});

export const BAD_SETTINGS = {
  structural: [
    [{ upstream: undefined }, 'upstream: is required'],
    [{ upstream: {} }, 'upstream.url: is required'],
    [servers(), 'servers: must not be empty'],
    [servers({ policy: undefined }), 'servers[0].policy: is required'],
    ...['a', '/', '/a/', '/a/../b', '/.well-known', '/a%2Fb'].map((path) => [
      servers({ path }),
      'write it as /billing',
    ]),
    [{ lisen: 'x' }, 'lisen: unknown key: did you mean "listen"?'],
    [{ resource: undefined }, 'resource: is required'],
    [{ issuers: [] }, 'issuers: must not be empty'],
    [issuer({ subject_claim: undefined }), 'subject_claim: is required'],
    [issuer({ issuer: undefined }), 'issuer: is required'],
    [issuer({ audience: [] }), 'audience: must not be empty'],
    [upstream({ headers: { 'a b': 'c' } }), 'not a legal header name'],
    [upstream({ headers: { a: 'hunter2\n' } }), 'on one line'],
    [{ tls: { cert: 'a' } }, 'tls.key: is required'],
    [{ store: { url: 'mysql://u:hunter2@h/d' } }, 'must start with postgres://'],
    [{ keys: { seal: 'hunter2' } }, 'at least 32 characters'],
    [{ limits: { depth: 1001 } }, 'depth: must be at most 1000'],
    [{ limits: { request_bytes: '4MB' } }, 'must be a number'],
    [{ limits: { request_bytes: 0 } }, 'must be at least 1'],
    [{ limits: { upstream_timeout_ms: 2 ** 31 } }, 'must be at most'],
  ],
  semantic: [
    [servers({}, {}), 'servers[1].path: /a already takes'],
    [servers({ path: '/a/b' }, {}), 'servers[0].path: /a already takes'],
    [servers({}, { path: '/b', resource: 'https://b.example.com/a/mcp' }), "servers[1].resource: another server's"],
    [{ ...servers({}), resource: 'https://tools.example.com/mcp' }, 'take off "/mcp"'],
    [{ ...servers({}), policy: 'p.yaml' }, 'policy: with "servers", each entry has its own'],
    [{ ...servers({}), upstream: { url: 'http://a' } }, 'upstream: with "servers", each entry has its own'],
    [upstream({ command: ['a'] }), 'keep one of "url" and "command"'],
    [upstream({ idle_ms: 5 }), 'goes with "command"'],
    ...[8080, '::1:80', '[x]:80', 'host:65536'].map((listen) => [{ listen }, 'HOST:PORT']),
    [{ resource: 'tools.example.com' }, 'must be a URL'],
    [{ resource: 'https://tools.example.com/#a' }, 'no "#"'],
    [upstream({ url: 'http://host/mcp' }), 'take out any path'],
    [upstream({ url: 'http://user:hunter2@host' }), 'no user name or password'],
    [upstream({ tls: { cert: 'a' } }), 'both "cert" and "key"'],
    [upstream({ headers: { a: '1', A: '2' } }), 'another letter case'],
    ...['Host', 'content-type', 'content-length', 'connection', 'transfer-encoding'].flatMap((name) => [
      [upstream({ headers: { [name]: 'x' } }), 'the gateway must control this header'],
      [{ forward_headers: [name] }, 'the gateway must control this header'],
    ]),
    ...'Authorization cookie set-cookie range content-encoding accept-encoding cache-control x-scope-prefix x-estuary-scope-prefix x-scope-stream'
      .split(' ')
      .map((name) => [{ forward_headers: [name] }, 'the gateway must control this header']),
    [{ issuers: [ISSUER, ISSUER] }, 'issuers[1]: this issuer is listed twice'],
    [{ issuers: [{ local: true }, { local: true }] }, 'listed twice'],
    [issuer({ local: true }), 'takes no other key'],
    [issuer({ issuer: 'local', jwks: 'a.json' }), 'reserved'],
    [issuer({ audience: false }), 'add "require"'],
    [issuer({ audience: false, require: {} }), 'add "require"'],
    [issuer({ subject_claim: '/a~b' }), 'not a JSON Pointer'],
    [issuer({ jwks: 'http://login.example.com/keys' }), 'plain http'],
    [issuer({ jwks: 'http://127.0.0.1.example.com/keys' }), 'plain http'],
    [issuer({ issuer: 'http://login.example.com' }), 'plain http'],
    [issuer({ issuer: 'urn:a' }), 'keys are discovered from it'],
    ...['*', 'null', 'https://*.example.com', 'https://a.example/app'].map((origin) => [
      { origins: [origin] },
      'origins[0]: must be',
    ]),
  ],
};

export const FULL_POLICY = {
  version: 1,
  classes: ['a', 'b'],
  guest: 'a',
  watch: ['stream', 'slug'],
  slice: { header: 'X-Org', format: 'list', separator: '|', template: 't{name}', pattern: '^\\d+$', all: 'any' },
  mcp: { path: '/v1/mcp' },
  denial: { floor_ms: 20, framing: 'http' },
  tools: {
    full: {
      classes: ['a', 'b'],
      needs: 'write',
      rows: 'arguments',
      routes: ['POST /things/:slug'],
      watch: ['org', { key: 'slug', in: 'response' }, { key: 'bucket', unless: { by: ['day', 7] } }],
      watch_names: ['totals'],
      ignore: [{ path: '/a~1b/*/~01', reason: 'a page' }],
      not_found: [{ status: 400 }, { error_text: 'no such' }],
      require: ['{owner}/{repo}'],
      arguments: { kind: ['pods', true], mode: 'safe' },
      slice: { format: 'single' },
      inject: 'tenant',
      body: 'form',
      opaque: 'allow',
      shadow: true,
      floor_ms: 50,
    },
  },
  prompts: { summary: { classes: ['a'] } },
  resources: { 'fleet://streams/{slug}': { classes: ['b'] } },
  passthrough: [
    { route: 'GET /health', access: 'public' },
    { route: 'GET /ws', access: 'all-streams', classes: ['b'] },
  ],
};

/** A policy's keys, for one tool `t` of class `a`. */
export const tool = (keys = {}) => ({ tools: { t: { classes: ['a'], ...keys } } });

const chain = (get, ...rest) =>
  Object.fromEntries([['get', get], ['at', '/x'], ...(rest.length > 0 ? [['then', chain(...rest)]] : [])]);

export const BAD_POLICIES = {
  structural: [
    [{ version: 2 }, 'version: must be 1'],
    ...[{ version: '1' }, tool({ floor_ms: '20' }), tool({ shadow: 'true' })].map((keys) => [keys, 'is in quotes']),
    [{ classes: ['a b'] }, 'a class is an OAuth scope'],
    [{ denial: { floor_ms: 14 } }, 'must be at least 15'],
    [{ mcp: { path: '/a/../mcp' } }, 'must be a plain path'],
    [{ slice: { header: 'a:b' } }, 'not a legal header name'],
    [{ slice: { template: 'Bearer' } }, 'must hold {name}'],
    ...['template', 'all', 'separator'].flatMap((key) =>
      ['{name}é', '{name}\r\n', ''].map((value) => [{ slice: { [key]: value } }, 'printable ASCII']),
    ),
    [{ prompts: { p: { classes: ['a'], inject: 'x' } } }, 'prompts.p.inject: unknown key'],
    [tool({ classes: [] }), 'choose at least one class'],
    [tool({ classes: undefined }), 'classes: is required'],
    [tool({ needs: 'wirte' }), 'did you mean "write"?'],
    [tool({ floor_ms: 1 }), 'must be at least 15'],
    [tool({ watch: [] }), 'an empty list'],
    [tool({ watch: [{ key: 'k', in: 'responses' }] }), 'watch[0].in: is not a known value: did you mean "response"?'],
    [tool({ require: ['owner'] }), 'an argument in braces'],
    [tool({ require: ['{owner}/{repo'] }), 'an argument in braces'],
    [tool({ arguments: { kind: [] } }), 'kind: must not be empty'],
    [tool({ ignore: [{ path: '/a' }] }), 'reason: is required'],
    [tool({ ignore: [{ path: '/a', reason: ' ' }] }), 'say what the key holds'],
    ...['a', '/a~2'].map((path) => [tool({ ignore: [{ path, reason: 'r' }] }), 'not a JSON Pointer']),
    ...['/data/*', '{name}/{name}', '/*/{name}', '{owner}'].map((like) => [
      { watch: [{ key: 'k', like }] },
      'must hold {name}',
    ]),
    [tool({ accepts: ['a*b'] }), 'only at the end'],
    [tool({ each: { row: 'items', at: '/org' } }), 'not a JSON Pointer'],
    [tool({ owner: { get: '/a/{id}' } }), 'at: is required'],
    [tool({ inject: { argument: 'q', promql: 'a-b' } }), 'the name of a label'],
    [{ resources: { 'x://{id}': { classes: ['a'], owner: { get: '/a/{id}', at: '' } } } }, 'owner: unknown key'],
  ],
  semantic: [
    [tool({ ignore: [{ path: '', reason: 'r' }] }), 'not a JSON Pointer'],
    [tool({ each: { row: '/*', at: '/org', else: 'drop' } }), '"else: drop" needs "accepts"'],
    [tool({ accepts: [], each: { row: '', at: '/org', else: 'drop' } }), 'only a row of a list'],
    [tool({ each: { row: '/*', at: '/org', remove: ['/total'] } }), 'goes with "else: drop"'],
    [tool({ each: { row: '/*', at: '/org' }, opaque: 'allow' }), 'must read every answer'],
    [tool({ owner: { at: '/org' } }), 'either "get" or "tool"'],
    [tool({ owner: { get: '/a/:id', at: '/org' } }), 'not ":id"'],
    [tool({ owner: { get: '/a/../{id}', at: '/org' } }), 'must be a path'],
    [tool({ owner: { tool: 'get', arguments: { id: 1 }, at: '/org' } }), 'the same for every call'],
    [tool({ owner: chain('/a/{id}', '/b/{id}') }), 'as "{found}"'],
    [tool({ owner: chain('/a/{id}', '/b/{found}', '/c/{found}', '/d/{found}') }), 'three steps at most'],
    [tool({ inject: { argument: 'f', with: ['{caller} AND org IN {names}'] } }), 'could break out'],
    [tool({ inject: { argument: 'f', with: ['{caller}'] } }), 'does not hold the slice'],
    [tool({ inject: { argument: 'f', with: '{names}' }, routes: ['GET /a'] }), 'needs a JSON body'],
    [tool({ inject: { argument: 'f', with: '{names}', promql: 'org' } }), 'takes no "with"'],
    [{ classes: ['cost'], ...tool({ classes: ['Costs'] }) }, 'did you mean "cost"?'],
    [{ classes: ['a', 'a'] }, 'listed twice'],
    ...[
      { watch: ['slug', '\u00a0org'] },
      tool({ watch: ['“org”'] }),
      tool({ watch: [{ key: 'org\u00a0' }] }),
      tool({ watch_names: ['‘totals’'] }),
      tool({ inject: 'org\u200b' }),
      tool({ not_found: [{ error_text: '“no such stream”' }] }),
    ].map((keys) => [keys, 'would match nothing']),
    [{ guest: 'c' }, 'guest: "c" is not in the policy\'s "classes"'],
    [{ prompts: { p: { classes: ['c'] } } }, 'prompts.p.classes[0]: "c" is not'],
    [{ resources: { 'x://a': { classes: ['c'] } } }, '"c" is not'],
    [{ resources: { 'x://{a}{b}': { classes: ['a'] } } }, 'between two variables'],
    [{ passthrough: [{ route: 'GET /a', access: 'all-streams', classes: ['c'] }] }, '"c" is not'],
    [{ passthrough: [{ route: 'GET /a', access: 'public', classes: ['a'] }] }, 'a public route checks no token'],
    [{ passthrough: [{ route: 'POST /mcp', access: 'public' }] }, 'the MCP path'],
    [{ slice: { header: 'Content-Length' } }, 'the gateway must control this header'],
    [{ slice: { pattern: '(' } }, 'regular expression'],
    [{ mcp: { path: '/.well-known/rowfence' } }, 'answers this path itself'],
    [
      { tools: { t: { classes: ['a'], routes: ['GET /a'] }, u: { classes: ['a'], routes: ['GET  /a'] } } },
      'already a route of tools.t',
    ],
    [tool({ routes: ['/a'] }), 'write it as "GET /path/:parameter"'],
    [tool({ routes: ['GET /MCP/'] }), 'the MCP path'],
    [tool({ routes: ['GET /.well-known/oauth-protected-resource'] }), 'answers this path itself'],
    [tool({ routes: ['GET /.well-known/rowfence/x'] }), 'answers this path itself'],
    [tool({ require: ['{a}'], rows: 'upstream' }), '"require" implies "rows: arguments"'],
    [tool({ watch: [{ key: 'k', unless: {} }] }), 'must name an argument'],
    [tool({ not_found: [{ status: 404, error_text: 'x' }] }), 'either "status" or "error_text"'],
  ],
};
