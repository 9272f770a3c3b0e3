import { once } from 'node:events';
import { createServer } from 'node:http';
import { createRemoteJWKSet, decodeJwt, jwtVerify } from 'jose';
import Provider, { errors } from 'oidc-provider';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { createKey } from '../support/issuer.ts';
import { refOf, useRig } from '../support/rig.ts';
import { RESOURCE } from '../support/site.ts';
import { until } from '../support/waiting.ts';
import { startConsole } from '../tools/console/harness.ts';

const GRANT = 'urn:ietf:params:oauth:grant-type:token-exchange';
const ACCESS_TOKEN = 'urn:ietf:params:oauth:token-type:access_token';
const AUDIENCE = 'https://billing.example.com';
const CLIENT = { client_id: 'the gateway:1', client_secret: 'hunter2 +%&=:/' };

const classes = ['stream-state'];
const rig = useRig({
  policy: {
    tools: {
      rows: { classes, routes: ['GET /rows'] },
      edit: { classes, needs: 'write', owner: { get: '/rows/{id}', at: '/slug' }, routes: ['PATCH /rows/:id'] },
    },
    passthrough: [{ route: 'GET /open', access: 'public' }],
  },
  bindings: [
    { subject: 'acme', streams: ['alpha=write', 'gamma'] },
    ...['other', 'barred', 'mover'].map((subject) => ({ subject, streams: ['beta'] })),
  ],
});

const server = createServer();
/** The subject of each exchange that the provider was asked for. */
let exchanged;
let held;
let isAway;
let exchange;

/** `oidc-provider` authenticates the client and issues the token. The grant's handler is the deployer's to write. */
function providerAt(url) {
  const provider = new Provider(url, {
    jwks: { keys: [createKey('RS256').privateKey.export({ format: 'jwk' })] },
    cookies: { keys: ['a test cookie key'] },
    clients: [{ ...CLIENT, grant_types: [GRANT], response_types: [] }],
    ttl: { AccessToken: 600 },
    features: { devInteractions: { enabled: false } },
  });
  const callersKeys = createRemoteJWKSet(new URL(rig.issuer.metadata.jwks_uri));
  async function handle(context) {
    const { params, client } = context.oidc;
    if (params.subject_token_type !== ACCESS_TOKEN) throw new errors.InvalidRequest('not an access token');
    if (params.audience !== AUDIENCE) throw new errors.InvalidTarget();
    const { sub } = (await jwtVerify(params.subject_token, callersKeys, { audience: RESOURCE })).payload;
    exchanged.push(sub);
    await held;
    if (sub === 'barred') throw new errors.InvalidGrant();
    const resourceServer = new provider.ResourceServer(AUDIENCE, { scope: '', accessTokenFormat: 'jwt' });
    const token = new provider.AccessToken({ accountId: sub, client, resourceServer });
    const issued = { access_token: await token.save(), issued_token_type: ACCESS_TOKEN };
    context.body = { ...issued, token_type: 'Bearer', expires_in: token.expiration };
  }
  provider.registerGrantType(GRANT, handle, [
    'subject_token',
    'subject_token_type',
    'requested_token_type',
    'audience',
  ]);
  return provider.callback();
}

const upstreamWith = (more) => ({
  upstream: { headers: { authorization: 'Bearer shared' }, credential: { exchange: { ...exchange, ...more } } },
});
const tokensSent = () => rig.upstream.received.map(({ headers }) => headers.authorization?.slice('Bearer '.length));
const get = (token) => rig.gateway.get('/rows', { token });

beforeAll(async () => {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = `http://127.0.0.1:${server.address().port}`;
  const answer = providerAt(url);
  server.on('request', (request, response) => (isAway ? request.socket.destroy() : answer(request, response)));
  exchange = { token_url: `${url}/token`, ...CLIENT, audience: AUDIENCE };
  rig.gateway = await rig.serve(upstreamWith());
});
afterAll(() => server.close().closeAllConnections());
beforeEach(() => {
  [exchanged, held, isAway] = [[], undefined, false];
});

/** Has the provider wait until the function that this gives is called. */
function holdExchanges() {
  let release;
  held = new Promise((resolve) => {
    release = resolve;
  });
  return release;
}

test("the upstream gets the provider's token for each caller, on look-ups too, and never the caller's own", async () => {
  rig.answers({ slug: 'alpha' });
  expect((await rig.send('PATCH', '/rows/1', { body: {} })).status).toBe(200);
  await rig.get('/rows', { as: 'other' });
  expect(tokensSent().map(decodeJwt)).toMatchObject(['acme', 'acme', 'other'].map((sub) => ({ sub, aud: AUDIENCE })));
  expect(exchanged).toEqual(['acme', 'other']);
});

test('concurrent first calls share one exchange, later ones reuse it, and another token has its own', async () => {
  const release = holdExchanges();
  const token = await rig.token();
  const calls = Array.from({ length: 20 }, () => get(token));
  await until(async () => (await rig.gateway.metric('rowfence_open_requests')) === 20);
  release();
  for (const { status } of [...(await Promise.all(calls)), await get(token)]) expect(status).toBe(200);
  expect([exchanged.length, new Set(tokensSent()).size]).toEqual([1, 1]);
  await get(await rig.token('acme', { jti: 'another' }));
  expect([exchanged.length, new Set(tokensSent()).size]).toEqual([2, 2]);
});

test('a denied call and a public route ask for no exchange', async () => {
  expect(await rig.refusal(() => rig.send('PATCH', '/rows/1', { as: 'other', body: {} }))).toBe('empty-slice');
  expect((await rig.get('/open')).status).toBe(200);
  expect([exchanged, tokensSent()]).toEqual([[], [undefined]]);
});

test('a refused exchange is a denial', async () => {
  expect(await rig.refusal(() => rig.get('/rows', { as: 'barred' }))).toBe('credential-refused');
});

test("a wrong client secret is a denial that names the provider's error", async () => {
  const gateway = await rig.serve(upstreamWith({ client_secret: 'hunter2-wrong' }));
  const { status, text } = await gateway.get('/rows');
  expect([status, rig.upstream.received]).toEqual([403, []]);
  expect(await rig.site.ok('why', refOf(text))).toContain('invalid_client');
});

test('while the provider is away a new caller gets a 502, and one with a token goes on', async () => {
  const [known, fresh] = [await rig.token(), await rig.token('other')];
  await get(known);
  isAway = true;
  expect([(await get(known)).status, (await get(fresh)).status, tokensSent().length]).toEqual([200, 502, 2]);
  isAway = false;
  expect((await get(fresh)).status).toBe(200);
});

test('a call whose binding changes during its exchange is not sent', async () => {
  const release = holdExchanges();
  const pending = rig.get('/rows', { as: 'mover' });
  await until(() => exchanged.length > 0);
  await rig.apply([{ subject: 'mover', streams: ['delta'] }]);
  release();
  expect([await rig.causeOf(pending), rig.upstream.received]).toEqual(['binding-changed', []]);
});

test("the operator's commands say why they cannot call the upstream", async () => {
  const why = expect.stringContaining("trades a caller's token, and it has none");
  const explain = ['explain', '--subject', 'acme', '--scope', 'stream-state', '--arguments', '{"id":1}', '--tool'];
  const commands = [
    ['stdio'],
    ['policy', 'scaffold'],
    ['probe', '--stream', 'a', '--stream', 'b'],
    [...explain, 'edit'],
  ];
  for (const run of await Promise.all(commands.map((args) => rig.site.run(...args)))) {
    expect(run).toMatchObject({ status: 2, stderr: why });
  }
  expect(await rig.site.ok(...explain, 'rows')).toMatch(/^allow\n {2}note: the provider may still refuse/);
  expect((await (await startConsole(rig.site)).call({ tool: 'rows' })).json).toEqual({ error: why });
  expect([exchanged, rig.upstream.received]).toEqual([[], []]);
});

test('no token or secret is in the log or the ledger', async () => {
  await rig.get('/rows');
  await rig.causeOf(rig.get('/rows', { as: 'barred' }));
  const written = JSON.stringify([rig.site.gateways.map(({ log, events }) => [log, events]), rig.site.ledgerText()]);
  expect(written).not.toMatch(/hunter2|eyJ/);
});
