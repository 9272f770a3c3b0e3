import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { follow } from '../support/client.ts';
import { event, rpc, startEvents } from '../support/messages.ts';
import { useRig } from '../support/rig.ts';
import { threeTenants } from '../support/tenants.ts';
import { closeOf, flood, until } from '../support/waiting.ts';

const KIB = 1024;
const JSON_TYPE = { 'content-type': 'application/json' };
const CALL = { body: rpc('tools/call', { name: 'rows' }) };
const PROGRESS = { jsonrpc: '2.0', method: 'notifications/progress', params: { progressToken: 1, progress: 1 } };

const ofSize = (bytes) => '{}'.padEnd(bytes);
const nested = (depth) => `${'{"a":'.repeat(depth)}1${'}'.repeat(depth)}`;

const rig = useRig(
  threeTenants({
    policy: { passthrough: [{ route: 'GET /open', access: 'public' }] },
  }),
);
let gateway;

beforeEach(() => () => gateway.settled());

async function head(method, path, subject, more = '') {
  const { authorization } = await rig.bearer(subject);
  return `${method} ${path} HTTP/1.1\r\nHost: x\r\nAuthorization: ${authorization}\r\n${more}\r\n`;
}

describe('sizes', () => {
  beforeAll(async () => {
    const limits = { request_bytes: 200 * KIB, response_bytes: 300 * KIB, buffered_bytes: 600 * KIB, depth: 8 };
    gateway = await rig.serve({ limits });
  });

  test.each([{}, { 'transfer-encoding': 'chunked' }])('request_bytes is exact, with headers %j', async (headers) => {
    const post = (bytes) =>
      gateway.send('POST', '/rows', { body: ofSize(bytes), headers: { ...headers, connection: 'keep-alive' } });
    expect((await post(200 * KIB)).status).toBe(200);
    const { status, text } = await post(200 * KIB + 1);
    expect([status, JSON.parse(text).error.class]).toEqual([413, 'request-too-large']);
    expect(rig.upstream.received).toHaveLength(1);
  });

  test('a body that is announced as too large is refused before it is sent', async () => {
    const raw = gateway.raw();
    raw.socket.write(await head('POST', '/rows', 'acme', 'Content-Length: 999999999\r\n'));
    await until(() => raw.text.startsWith('HTTP/1.1 413'));
    raw.socket.destroy();
  });

  test('response_bytes is exact for a body', async () => {
    rig.answers(ofSize(300 * KIB));
    expect((await gateway.get('/rows')).text).toHaveLength(300 * KIB);
    rig.answers(ofSize(300 * KIB + 1));
    expect(await gateway.cause(await gateway.get('/rows'))).toBe('response-too-large');
    // Nothing is held back from a caller who has every row.
    expect((await gateway.get('/rows', { as: 'root' })).text).toHaveLength(300 * KIB + 1);
  });

  test('response_bytes bounds an event, not its stream', async () => {
    const events = `data: ${ofSize(100 * KIB)}\n\n`.repeat(10);
    rig.upstream.answer = (_request, response) => startEvents(response).end(events);
    expect((await gateway.get('/rows')).text).toBe(events);
  });

  test('depth is exact, both ways', async () => {
    rig.answers(nested(8));
    expect((await gateway.send('POST', '/rows', { body: nested(8) })).text).toBe(nested(8));
    expect((await gateway.send('POST', '/rows', { body: nested(9) })).status).toBe(400);
    rig.answers(nested(9));
    expect(await gateway.cause(await gateway.get('/rows'))).toBe('response-too-large');
  });

  test.each([
    ['an event stream', '/rows', 'acme'],
    ['an answer that is not checked', '/rows', 'root'],
    ['a passthrough route', '/open', null],
  ])('a slow reader of %s slows the upstream, and loses nothing', async (_, path, as) => {
    const held = rig.hold();
    const opening = gateway.open('GET', path, { as });
    const upstream = as === 'acme' ? startEvents(await held) : (await held).writeHead(200, JSON_TYPE);
    const flow = flood(upstream, event('x'.repeat(64 * KIB)));
    const response = await opening;
    const sent = await flow.stalled();
    // The kernel's buffers for two connections take some megabytes.
    expect(sent).toBeLessThan(64 * KIB * KIB);
    upstream.removeAllListeners('drain').end();
    expect((await follow(response).ended).text.replace(/^:\n\n/gm, '').length).toBe(sent);
  });
});

describe('request_timeout_ms', () => {
  beforeAll(async () => {
    gateway = await rig.serve({ limits: { request_timeout_ms: 1500 } });
  });

  test('ends a caller who sends nothing, drips a head, or drips a body', async () => {
    const starts = ['', 'GET /rows HTTP/1.1\r\nX: ', await head('POST', '/rows', 'acme', 'Content-Length: 9999\r\n')];
    const answers = starts.map(async (start) => {
      const raw = gateway.raw();
      raw.socket.write(start);
      const drip = setInterval(() => start && raw.socket.write('1'), 100);
      await raw.closed;
      clearInterval(drip);
      return raw.text;
    });
    const [silent, ...dripping] = await Promise.all(answers);
    expect(silent).toMatch(/^HTTP\/1.1 408/);
    // A byte that crosses the close resets the connection, and the 408 may be lost with it.
    for (const text of dripping) expect(text).toMatch(/^HTTP\/1.1 408|^$/);
    expect(rig.upstream.received).toEqual([]);
  });

  test('does not limit how long an answer takes', async () => {
    const held = rig.hold();
    const calling = gateway.send('POST', '/rows', { body: '{}' });
    const response = await held;
    await sleep(2200);
    response.writeHead(200, JSON_TYPE).end('[]');
    expect((await calling).text).toBe('[]');
  });

  test('cuts off a caller who takes nothing of an event stream', async () => {
    const held = rig.hold();
    const opening = gateway.open('GET', '/rows');
    await flood(startEvents(await held), event('x'.repeat(64 * KIB))).closed;
    expect((await follow(await opening).ended).complete).toBe(false);
  });

  test.each([0, 1])('cuts off a caller who takes nothing of an answer, pipelined behind %i', async (before) => {
    const large = Buffer.from(JSON.stringify('x'.repeat(16 * KIB * KIB)));
    let first;
    rig.upstream.answer = ({ url }, response) => {
      if (url === '/cost') first = response.writeHead(200, JSON_TYPE);
      else response.writeHead(200, JSON_TYPE).end(large);
    };
    const lines = gateway.log.length;
    const inspected = await gateway.metric('rowfence_inspected_bytes_total');
    const { socket } = gateway.raw();
    socket.pause().write((await head('GET', '/cost', 'acme')).repeat(before) + (await head('GET', '/rows', 'acme')));
    await until(async () => (await gateway.metric('rowfence_inspected_bytes_total')) >= inspected + large.length);
    first?.end('{}');
    await until(() => gateway.log.length > lines + before);
    await gateway.settled();
    socket.destroy();
  });
});

describe('upstream_timeout_ms', () => {
  const TIMEOUT_MS = 1500;
  beforeAll(async () => {
    gateway = await rig.serve({ limits: { upstream_timeout_ms: TIMEOUT_MS } });
  });

  test('an upstream that hangs, before or within its answer, is a 504 and is hung up on', async () => {
    const closes = [];
    rig.upstream.answer = ({ url }, response) => {
      closes.push(closeOf(response));
      if (url.endsWith('json')) response.writeHead(200, JSON_TYPE).write('[');
    };
    const calls = [
      gateway.get('/rows'),
      gateway.get('/rows?json'),
      gateway.send('POST', '/mcp', CALL),
      gateway.get('/open'),
    ];
    for (const answer of await Promise.all(calls)) {
      expect([answer.status, JSON.parse(answer.text).error.class]).toEqual([504, 'upstream-error']);
      expect(await gateway.cause(answer)).toBe('upstream-error');
    }
    await Promise.all(closes);
  });

  test('an answer that hangs once it has begun to leave is ended', async () => {
    rig.upstream.answer = ({ url }, response) => {
      if (url === '/mcp') startEvents(response).write(event(PROGRESS));
      else response.writeHead(200, JSON_TYPE).write('[');
    };
    const [call, unchecked, passed] = await Promise.all([
      gateway.send('POST', '/mcp', CALL),
      gateway.stream('GET', '/rows', { as: 'root' }).then(({ ended }) => ended),
      gateway.stream('GET', '/open').then(({ ended }) => ended),
    ]);
    expect(call.text).toMatch(/progress.*"id":1,"error":.*upstream-error/s);
    expect([unchecked.complete, passed.complete]).toEqual([false, false]);
  });

  test('a standing stream may be idle for longer, and a call that reports progress may run for longer', async () => {
    const responses = new Map();
    rig.upstream.answer = ({ method, url }, response) => {
      if (url.endsWith('bytes')) response.writeHead(200, JSON_TYPE);
      else startEvents(response);
      responses.set(`${method} ${url}`, response);
      response.write(event(PROGRESS));
    };
    const working = setInterval(() => {
      for (const name of ['POST /mcp', 'GET /open?bytes']) responses.get(name)?.write(event(PROGRESS));
    }, 100);
    const calls = [['POST', '/mcp', CALL], ...['/open?bytes', '/mcp', '/rows', '/open'].map((path) => ['GET', path])];
    const streams = await Promise.all(calls.map((call) => gateway.stream(...call)));
    await sleep(TIMEOUT_MS + 500);
    clearInterval(working);
    const last = { jsonrpc: '2.0', method: 'notifications/message', params: { data: 'last' } };
    const result = { jsonrpc: '2.0', id: 1, result: { content: 'last' } };
    for (const [name, response] of responses) response.end(event(name === 'POST /mcp' ? result : last));
    for (const { ended } of streams)
      expect(await ended).toMatchObject({ complete: true, text: expect.stringContaining('last') });
  });
});
