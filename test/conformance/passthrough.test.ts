import { once } from 'node:events';
import { gzipSync } from 'node:zlib';
import { beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { WebSocket, WebSocketServer } from 'ws';
import { follow } from '../support/client.ts';
import { startEvents } from '../support/messages.ts';
import { useRig } from '../support/rig.ts';
import { TOOLS, threeTenants } from '../support/tenants.ts';
import { closeOf, flood, until } from '../support/waiting.ts';

const passthrough = [
  { route: 'GET /open/*rest', access: 'public' },
  { route: 'HEAD /open/*rest', access: 'public' },
  { route: 'POST /open/*rest', access: 'public' },
  { route: 'GET /all', access: 'all-streams', classes: ['cost'] },
];
const tools = { ...TOOLS, inspected: { classes: ['cost'], routes: ['GET /open/inspected', 'GET /open/café%20b'] } };
const SMUGGLED = {
  cookie: 'a=b',
  range: 'bytes=0-1',
  'x-stream-slice': '["*"]',
  x_stream_slice: '["*"]',
  'x-other': '1',
};
const HANDSHAKE = 'Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n';
const handshake = (path) =>
  `GET ${path} HTTP/1.1\r\nHost: x\r\n${HANDSHAKE}Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n`;
const SWITCHING = 'HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n';

const sockets = new WebSocketServer({ noServer: true, perMessageDeflate: true });
sockets.on('headers', (headers) => headers.push('Set-Cookie: s=1', 'X-Streams: beta'));
const bindings = ['leaver', 'talker'].map((subject) => ({ subject, streams: ['*'] }));
const rig = useRig(threeTenants({ policy: { tools, passthrough }, bindings }));
let gateway;
let onUpgrade;
let handshakes;

beforeAll(async () => {
  rig.upstream.server.on('upgrade', (request, socket, head) => {
    handshakes.push(request);
    onUpgrade(
      request,
      socket.on('error', () => {}),
      head,
    );
  });
  gateway = await rig.serve({
    upstream: { headers: { authorization: 'Bearer upstream-secret' } },
    forward_headers: ['idempotency-key'],
    limits: { request_timeout_ms: 3000 },
  });
});
beforeEach(() => {
  handshakes = [];
  rig.answers({ stream: 'beta' });
});

/** Gives both ends of a WebSocket through the gateway, and the 101 that the client saw. */
async function connect(path, headers = {}, protocols = []) {
  const accepted = new Promise((resolve) => {
    onUpgrade = (...upgrade) => sockets.handleUpgrade(...upgrade, resolve);
  });
  const client = new WebSocket(gateway.url + path, protocols, { headers });
  const [[answer], server] = await Promise.all([once(client, 'upgrade'), accepted, once(client, 'open')]);
  return { client, server, answer };
}

async function refusal(path, headers = {}) {
  const [, response] = await once(new WebSocket(gateway.url + path, { headers }), 'unexpected-response');
  return follow(response).ended;
}

/** Leaves the next handshake unanswered, and gives its socket. */
function holdHandshake() {
  return new Promise((resolve) => {
    onUpgrade = (_request, socket) => resolve(socket);
  });
}

describe('over HTTP', () => {
  test('a public route needs no token, is not inspected, and gets no rows and no credential', async () => {
    const answer = await gateway.get('/open/a', { as: null });
    expect(answer).toMatchObject({ status: 200, text: '{"stream":"beta"}' });
    await gateway.get('/open/a', { as: 'root', headers: { ...SMUGGLED, 'idempotency-key': 'k' } });
    expect(rig.last.headers).toEqual({
      host: new URL(rig.upstream.url).host,
      connection: 'close',
      'idempotency-key': 'k',
      'x-stream-slice': '[]',
    });
  });

  test('an all-streams route gets our headers, which Connection cannot remove', async () => {
    const headers = { ...SMUGGLED, 'x-stream-slice': '["beta"]', connection: 'x-stream-slice, authorization' };
    expect((await gateway.get('/all', { as: 'root', headers })).status).toBe(200);
    expect(rig.last.headers).toEqual({
      host: new URL(rig.upstream.url).host,
      connection: 'close',
      authorization: 'Bearer upstream-secret',
      'x-stream-slice': '["*"]',
    });
  });

  test("only the allowlist of the upstream's headers comes back, with its bytes as they were", async () => {
    const body = gzipSync('hello');
    const headers = { 'content-encoding': 'gzip', 'set-cookie': 's=1', 'x-streams': 'beta', 'cache-control': 'public' };
    rig.answers(body, 404, headers);
    const response = await gateway.open('GET', '/open/a');
    expect(Buffer.concat(await response.toArray())).toEqual(body);
    expect(response.statusCode).toBe(404);
    expect(response.headers).toMatchObject({ 'content-encoding': 'gzip', 'cache-control': 'private, no-store' });
    expect(JSON.stringify(response.headers)).not.toMatch(/cookie|beta/);
  });

  test('the path, query and body arrive as they were sent', async () => {
    const path = "/open/a%20b//c'{d}?x=%2F&y=?&";
    const headers = { 'content-type': 'text/plain', 'transfer-encoding': 'chunked' };
    await gateway.send('POST', path, { as: null, body: 'not JSON', headers });
    expect(rig.last).toMatchObject({ url: path, body: 'not JSON', headers: { 'content-length': '8' } });
  });

  test.each(['/open/../cost', '/open/%2e%2e/cost', '/open/..%2Fcost', '/open/a\\b', '/open/%zz'])(
    '%s goes nowhere, as a request or as a handshake',
    async (path) => {
      expect((await gateway.get(path, { as: 'root' })).status).toBe(400);
      const raw = gateway.raw();
      raw.socket.write(handshake(path));
      await raw.closed;
      expect(raw.text).toMatch(/^HTTP\/1.1 401/);
      expect([rig.upstream.received, handshakes]).toEqual([[], []]);
    },
  );

  test("a path that a server might take for a tool's is not passed through", async () => {
    for (const path of ['/open/inspected', '/open/INSPECTED', '/open/inspected/', '/open/caf%C3%A9%20b']) {
      expect((await gateway.get(path, { as: null })).status).toBe(401);
      expect((await gateway.send('HEAD', path, { as: null })).status).toBe(401);
    }
  });

  test('a GET cannot carry a second request in its body', async () => {
    const body = 'GET /cost HTTP/1.1\r\nX-Stream-Slice: ["*"]\r\n\r\n';
    const headers = { 'content-length': body.length };
    expect((await gateway.get('/open/a', { as: null, body, headers })).status).toBe(400);
    expect(rig.upstream.received).toEqual([]);
  });

  test('an offer of h2c is ignored', async () => {
    const headers = { connection: 'Upgrade, HTTP2-Settings', upgrade: 'h2c', 'http2-settings': '' };
    rig.answers({});
    expect((await gateway.get('/rows', { headers })).status).toBe(200);
    expect((await gateway.send('POST', '/open/a', { headers, body: '{}' })).status).toBe(200);
    expect(rig.last.body).toBe('{}');
  });

  test("the upstream's 401 is a 502", async () => {
    rig.answers({}, 401, { 'www-authenticate': 'Basic' });
    const answer = await gateway.get('/all', { as: 'root' });
    expect([answer.status, await gateway.cause(answer)]).toEqual([502, 'upstream-error']);
  });

  test.each([
    ['with', SWITCHING],
    ['without', 'HTTP/1.1 101 Switching Protocols\r\n\r\n'],
  ])('a 101 that was not asked for, %s Upgrade, is a 502 at once', { timeout: 15_000 }, async (_, head) => {
    const held = rig.hold();
    const calling = gateway.get('/open/a');
    const { socket } = await held;
    socket.write(head);
    const answer = await calling;
    expect([answer.status, await gateway.cause(answer)]).toEqual([502, 'upstream-error']);
    await closeOf(socket);
  });

  test.each([
    [
      'a 100 that was not asked for',
      'HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok',
      { text: 'ok' },
    ],
    ['a 304 with a length', 'HTTP/1.1 304 Same\r\nContent-Length: 20\r\n\r\n', { status: 304 }],
    [
      'the first of two types',
      'HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Type: text/html\r\n\r\n',
      { headers: { 'content-type': 'text/plain' } },
    ],
  ])('an answer comes back with %s', async (_what, bytes, expected) => {
    rig.upstream.answer = (_request, { socket }) => socket.end(bytes);
    expect(await gateway.get('/open/a')).toMatchObject(expected);
  });

  test('a caller who loses every row is denied while the upstream is silent', async () => {
    await rig.site.enroll('waiter', '*');
    const held = rig.hold();
    const calling = gateway.get('/all', { as: 'waiter' });
    await held;
    await rig.site.enroll('waiter', 'alpha');
    expect(await gateway.cause(await calling)).toBe('not-all-streams');
  });

  test('an answer that the upstream breaks off does not look whole', async () => {
    const held = rig.hold();
    const streaming = gateway.stream('GET', '/open/a');
    (await held).write('half');
    const answer = await streaming;
    (await held).destroy();
    expect((await answer.ended).complete).toBe(false);
  });

  test('a caller who leaves a stream ends the upstream call', async () => {
    const held = rig.hold();
    const opening = gateway.open('GET', '/open/a');
    const response = startEvents(await held);
    (await opening).destroy();
    await closeOf(response);
    await gateway.settled();
  });
});

test.each([
  ['no token', async () => ({}), 401, 'token-missing'],
  ['some rows only', () => rig.bearer('acme'), 403, 'not-all-streams'],
  ['a scope', async () => ({ ...(await rig.bearer('root')), 'x-scope-stream': 'alpha' }), 403, 'not-all-streams'],
  ['a scope in its token', () => rig.bearer('root', { scope_prefix: 'a/' }), 403, 'not-all-streams'],
  ['too few classes', () => rig.bearer('root', { scope: 'stream-state' }), 403, 'missing-class'],
  ['no binding', () => rig.bearer('nobody'), 403, 'unbound'],
  [
    'a foreign origin',
    async () => ({ ...(await rig.bearer('root')), origin: 'https://x.example' }),
    403,
    'origin-not-allowed',
  ],
])('an all-streams route denies a caller with %s, and its handshake', async (_, headersOf, status, cause) => {
  const headers = await headersOf();
  for (const answer of [await gateway.get('/all', { as: null, headers }), await refusal('/all', headers)]) {
    expect(answer.text).toMatch(/^\{"error":\{"class":"access-denied","ref":"\w+"\}\}$/);
    expect([answer.status, await gateway.cause(answer)]).toEqual([status, cause]);
  }
  expect([rig.upstream.received, handshakes]).toEqual([[], []]);
});

describe('a WebSocket', () => {
  test('carries messages and a close both ways, under the header rules', async () => {
    const headers = { ...SMUGGLED, 'x-stream-slice': '["beta"]', ...(await rig.bearer('root')) };
    const { client, server, answer } = await connect('/all?room=1', headers, ['chat']);
    expect(handshakes[0].url).toBe('/all?room=1');
    expect(handshakes[0].headers).toMatchObject({ authorization: 'Bearer upstream-secret', 'x-stream-slice': '["*"]' });
    expect(JSON.stringify(handshakes[0].headers)).not.toMatch(/cookie|range|x_stream|x-other/);
    expect(JSON.stringify(answer.headers)).not.toMatch(/cookie|beta/);
    expect([client.protocol, client.extensions]).toEqual(['chat', 'permessage-deflate']);

    const large = Buffer.alloc(1 << 20, 'large');
    server.on('message', (data) => server.send(data, { compress: false }));
    client.send(large, { compress: false });
    expect((await once(client, 'message'))[0].equals(large)).toBe(true);
    server.close(4001, 'bye');
    expect((await once(client, 'close')).map(String)).toEqual(['4001', 'bye']);
    await until(() => gateway.log.find(({ status, tool }) => status === 101 && tool === 'GET /all'));
  });

  test('on a public route gets no rows and no credential', async () => {
    const { client, server } = await connect('/open/socket', SMUGGLED);
    expect(handshakes[0].headers['x-stream-slice']).toBe('[]');
    expect(handshakes[0].headers.authorization).toBeUndefined();
    client.terminate();
    await once(server, 'close');
  });

  test.each(['/rows', '/mcp'])('cannot be opened on %s, which is inspected', async (path) => {
    expect(await gateway.cause(await refusal(path, await rig.bearer('root')))).toBe('undeclared');
    expect([rig.upstream.received, handshakes]).toEqual([[], []]);
  });

  test('closes when its token expires', async () => {
    let exp;
    // On a slow machine a token can run out before its handshake.
    const { client, server } = await until(async () => {
      exp = Math.ceil(Date.now() / 1000) + 2;
      return connect('/all', await rig.bearer('root', { exp })).catch(() => false);
    });
    await Promise.all([once(client, 'close'), once(server, 'close')]);
    expect(Date.now()).toBeGreaterThanOrEqual(exp * 1000);
    await until(() => gateway.log.find(({ status, cause }) => status === 101 && cause === 'token-invalid'));
  });

  test('closes when its binding is revoked, though it is idle', async () => {
    const { client, server } = await connect('/all', await rig.bearer('leaver'));
    const closed = Promise.all([once(client, 'close'), once(server, 'close')]);
    await rig.site.ok('identity', 'revoke', '--subject', 'leaver', '--actor', 'test');
    await closed;
    await until(() => gateway.log.find(({ subject, cause }) => subject === 'leaver' && cause === 'unbound'));
  });

  test('carries nothing either way once its binding has been narrowed', async () => {
    const headers = await rig.bearer('talker');
    const pairs = [await connect('/all', headers), await connect('/all', headers)];
    const heard = [];
    const ends = pairs.flatMap(({ client, server }) => [client, server]);
    for (const end of ends) end.on('message', (data) => heard.push(String(data)));
    const closed = Promise.all(ends.map((end) => once(end, 'close')));
    await rig.site.enroll('talker', 'alpha');
    pairs[0].server.send('down', { compress: false });
    pairs[1].client.send('up', { compress: false });
    await closed;
    expect(heard).toEqual([]);
  });

  test('that the upstream refuses gets the refusal, and no way through', async () => {
    const held = holdHandshake();
    const raw = gateway.raw();
    raw.socket.write(`${handshake('/open/a')}GET /cost HTTP/1.1\r\nHost: x\r\n\r\n`);
    const socket = await held;
    socket.write('HTTP/1.1 426 No\r\nSet-Cookie: s=1\r\nContent-Length: 2\r\n\r\nno');
    const [after] = await Promise.all([socket.toArray(), raw.closed]);
    expect(raw.text).toMatch(/^HTTP\/1.1 426 .*\r\n\r\nno$/s);
    expect(raw.text).not.toMatch(/cookie/i);
    expect(after).toEqual([]);
  });

  test('whose upstream hangs up on the handshake gets a 502', async () => {
    onUpgrade = (_request, socket) => socket.destroy();
    expect((await refusal('/open/a')).status).toBe(502);
  });

  test('whose caller leaves during the handshake ends the upstream call', async () => {
    const held = holdHandshake();
    const raw = gateway.raw();
    raw.socket.write(handshake('/open/a'));
    const socket = await held;
    raw.socket.end();
    await once(socket.resume(), 'end');
    socket.destroy();
    await gateway.settled();
  });

  test('that one side has finished is not kept for ever by the other', async () => {
    const held = holdHandshake();
    const raw = gateway.raw();
    raw.socket.allowHalfOpen = true;
    raw.socket.write(handshake('/open/a'));
    const socket = (await held).end(`${SWITCHING}last words`);
    await once(raw.socket, 'end');
    expect(raw.text).toMatch(/last words$/);
    raw.socket.write('reply');
    expect(String(await once(socket, 'data'))).toBe('reply');
    await gateway.settled();
    raw.socket.destroy();
  });

  test('whose caller stops reading stops its upstream', async () => {
    const held = holdHandshake();
    const raw = gateway.raw();
    raw.socket.pause().write(handshake('/open/a'));
    const socket = await held;
    socket.write(SWITCHING);
    const flow = flood(socket, Buffer.alloc(1 << 16));
    expect(await flow.stalled()).toBeLessThan(64 << 20);
    raw.socket.destroy();
    await flow.closed;
  });

  test('whose handshake is pipelined behind a request does not end the process', async () => {
    const raw = gateway.raw();
    raw.socket.write(`GET /rows HTTP/1.1\r\nHost: x\r\n\r\n${handshake('/open/a')}`);
    await raw.closed;
    await gateway.settled();
    expect((await gateway.get('/open/a')).status).toBe(200);
  });
});

test('nothing above was an internal error', () => {
  expect(gateway.events.filter((line) => !line.includes('"msg":"listening"'))).toEqual([]);
});
