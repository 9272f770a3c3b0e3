import { once } from 'node:events';
import { Agent } from 'node:http';
import { brotliCompressSync, constants, createGzip, deflateSync, gzipSync } from 'node:zlib';
import { beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { event, rpc, startEvents } from '../support/messages.ts';
import { useRig } from '../support/rig.ts';
import { TOOLS, threeTenants } from '../support/tenants.ts';
import { sendJson } from '../support/upstream.ts';
import { closeOf, flood, until } from '../support/waiting.ts';

const MIB = 1 << 20;
const JSON_TYPE = { 'content-type': 'application/json' };
const GZIP = { 'content-encoding': 'gzip' };
const CALL = { body: rpc('tools/call', { name: 'rows' }) };
const PROGRESS = { jsonrpc: '2.0', method: 'notifications/progress', params: { progressToken: 1, progress: 1 } };
const UPSTREAM_ERROR = /^\{"error":\{"class":"upstream-error","ref":"\w+"\}\}$/;
const DENIED = /^\{"error":\{"class":"access-denied","ref":"\w+"\}\}$/;

const tools = { ...TOOLS, file: { classes: ['cost'], routes: ['GET /file'], opaque: 'allow' } };
const rig = useRig(threeTenants({ policy: { tools, passthrough: [{ route: 'GET /open', access: 'public' }] } }));
let gateway;

beforeAll(async () => {
  gateway = await rig.serve({ limits: { response_bytes: 4 * MIB, buffered_bytes: 32 * MIB } });
});

/** After every fault nothing is left behind, and the next call is served. */
beforeEach(() => {
  return async () => {
    await gateway.settled();
    rig.answers({ stream: 'alpha' });
    expect((await gateway.get('/rows')).text).toBe('{"stream":"alpha"}');
    expect(gateway.said('internal error')).toEqual([]);
  };
});

async function expectDenied(answer, cause) {
  expect(answer.text).toMatch(DENIED);
  expect([answer.status, await gateway.cause(answer)]).toEqual([403, cause]);
}

/** Starts a call, and gives the upstream's response to it before anything is written. */
async function begin(method, path, options) {
  const held = rig.hold();
  const request = await gateway.request(method, path, options);
  return { request, response: await held };
}

describe('the upstream', () => {
  test('refuses connections: 502 with a ref', async () => {
    const { server } = rig.upstream;
    const { port } = server.address();
    await rig.upstream.close();
    const answers = [await gateway.get('/rows'), await gateway.send('POST', '/mcp', CALL), await gateway.get('/open')];
    await once(server.listen(port, '127.0.0.1'), 'listening');
    for (const answer of answers) {
      expect(answer.text).toMatch(UPSTREAM_ERROR);
      expect([answer.status, await gateway.cause(answer)]).toEqual([502, 'upstream-error']);
    }
  });

  test.each(['GET', 'POST'])('closes an idle connection as a %s reuses it: 502, and no retry', async (method) => {
    const used = new Set();
    let dropped = 0;
    rig.upstream.answer = (_request, response) => {
      if (used.has(response.socket)) dropped += response.socket.destroy() && 1;
      else sendJson(response, used.add(response.socket) && {});
    };
    const answer = await until(async () => {
      const each = await gateway.send(method, '/rows');
      return dropped > 0 && each;
    });
    expect([answer.status, dropped]).toEqual([502, 1]);
    expect(answer.text).toMatch(UPSTREAM_ERROR);
  });

  test('answers with something that is not HTTP: 502', async () => {
    rig.upstream.answer = (_request, { socket }) => socket.end('beta\r\n\r\n');
    for (const path of ['/rows', '/open']) expect((await gateway.get(path)).text).toMatch(UPSTREAM_ERROR);
  });

  test.each([
    ['half a document', {}, '{"rows":[{"stream":"alpha"},'],
    ['a whole document that was to go on', {}, '{"rows":[]}'],
    ['half a compressed document', GZIP, gzipSync('{"rows":[]}').subarray(0, 20)],
  ])('drops the connection after %s: denied', async (_, headers, body) => {
    rig.upstream.answer = (_request, response) =>
      response.writeHead(200, { ...JSON_TYPE, ...headers }).write(body, () => response.destroy());
    await expectDenied(await gateway.get('/rows'), 'upstream-error');
  });

  test('resets an answer that is leaving unchecked: the caller is cut off too', async () => {
    const held = rig.hold();
    const streaming = gateway.stream('GET', '/rows', { as: 'root' });
    (await held).writeHead(200, JSON_TYPE).write('[1,');
    const answer = await streaming;
    (await held).socket.resetAndDestroy();
    expect((await answer.ended).complete).toBe(false);
  });

  test('resets an event stream: the pending call gets its denial, and no half event', async () => {
    const held = rig.hold();
    const streaming = gateway.stream('POST', '/mcp', CALL);
    startEvents(await held).write(`${event(PROGRESS)}data: {"half`);
    const answer = await streaming;
    (await held).socket.resetAndDestroy();
    const { text, complete } = await answer.ended;
    expect(text).toMatch(/notifications\/progress.*"id":1,"error":\{"code":-31403/s);
    expect([text.includes('half'), complete]).toEqual([false, true]);
  });

  test.each([
    ['ends', (socket) => socket.end()],
    ['resets', (socket) => socket.resetAndDestroy()],
  ])('%s a connection while the gateway is not reading from it', async (how, close) => {
    const held = rig.hold();
    const opening = gateway.open('GET', '/file', { as: 'root' });
    const { socket } = await held;
    socket.write('HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n');
    const flow = flood(socket, Buffer.alloc(1 << 16));
    const response = await opening;
    const sent = await flow.stalled();
    close(socket.removeAllListeners('drain'));
    let bytes = 0;
    response.on('error', () => {});
    response.on('data', ({ length }) => {
      bytes += length;
    });
    await closeOf(response);
    if (how === 'ends') expect([bytes, response.complete]).toEqual([sent, true]);
    else expect(bytes).toBeLessThan(sent);
  });

  test('sends headers that are not ASCII: they come back as they were', async () => {
    const value = Buffer.from('attachment; filename="€.txt"').toString('latin1');
    const answerWith = (status, name) => {
      rig.upstream.answer = (_request, { socket }) =>
        socket.end(
          `HTTP/1.1 ${status} X\r\nContent-Length: 4\r\n${name}: ${value}\r\nConnection: close\r\n\r\nbody`,
          'latin1',
        );
    };
    answerWith(200, 'Content-Disposition');
    for (const [path, as] of [
      ['/file', 'acme'],
      ['/file', 'root'],
      ['/open', null],
    ]) {
      expect((await gateway.get(path, { as })).headers['content-disposition']).toBe(value);
    }
    answerWith(503, 'Retry-After');
    expect(await gateway.get('/rows')).toMatchObject({ status: 503, text: expect.stringMatching(UPSTREAM_ERROR) });
  });
});

describe('the caller leaves', () => {
  test.each([10, 200_000])('after %i bytes of its body: nothing goes upstream', async (bytes) => {
    const { socket } = gateway.raw();
    const { authorization } = await rig.bearer('acme');
    socket.write(`POST /rows HTTP/1.1\r\nHost: x\r\nAuthorization: ${authorization}\r\n`);
    socket.write(`Content-Type: application/json\r\nContent-Length: 300000\r\n\r\n${'{}'.padEnd(bytes)}`);
    await until(async () => (await gateway.metric('rowfence_open_requests')) === 1);
    const lines = gateway.log.length;
    socket.destroy();
    expect(await until(() => gateway.log.slice(lines).find(({ method }) => method === 'POST'))).toMatchObject({
      status: 499,
    });
    expect(rig.upstream.received).toEqual([]);
  });

  test.each([
    ['/rows', 'GET', {}],
    ['/mcp', 'POST', CALL],
    ['/open', 'GET', {}],
  ])('before %s has answered: the upstream call is cancelled', async (path, method, options) => {
    const { request, response } = await begin(method, path, options);
    request.destroy();
    await closeOf(response);
  });

  test.each([
    ['an answer', {}, Buffer.from('['.padEnd(1000))],
    ['a compressed answer', GZIP, gzipSync('['.padEnd(1000)).subarray(0, -8)],
  ])('while %s is being checked: what was held is freed', async (_, headers, start) => {
    const { request, response } = await begin('GET', '/rows');
    const before = await gateway.metric('rowfence_buffered_bytes');
    response.writeHead(200, { ...JSON_TYPE, ...headers }).write(start);
    await until(async () => (await gateway.metric('rowfence_buffered_bytes')) === before + 1000);
    request.destroy();
    await closeOf(response);
  });

  test('while its answer is leaving', async () => {
    rig.answers(JSON.stringify('x'.repeat(4 * MIB - 2)));
    (await gateway.open('GET', '/rows')).destroy();
  });

  test('an open event stream: the upstream stream is closed', async () => {
    const { request, response } = await begin('POST', '/mcp', CALL);
    startEvents(response).write(event(PROGRESS));
    await once(request, 'response');
    request.destroy();
    await closeOf(response);
  });

  test('with requests pipelined: every one is cancelled', async () => {
    const responses = [];
    rig.upstream.answer = (_request, response) => responses.push(response);
    const { socket } = gateway.raw();
    const { authorization } = await rig.bearer('acme');
    socket.write(`GET /rows HTTP/1.1\r\nHost: x\r\nAuthorization: ${authorization}\r\n\r\n`.repeat(3));
    await until(() => responses.length === 3);
    socket.destroy();
    await Promise.all(responses.map(closeOf));
  });

  test('while its denial waits for the floor: the denial is still recorded', async () => {
    const { request, response } = await begin('GET', '/rows', {
      headers: { traceparent: `00-${'d'.repeat(32)}-${'1'.repeat(16)}-01` },
    });
    response.writeHead(200, JSON_TYPE).write('[{"stream":"beta"},');
    await closeOf(response);
    request.destroy();
    const { ref } = await until(() => gateway.log.find((line) => line.trace_id === 'd'.repeat(32)));
    expect(await rig.site.ok('why', ref)).toContain('boundary-violation');
  });
});

describe('an answer that would never fit', () => {
  const spaces = Buffer.alloc(8 * MIB, ' ');
  const fast = { params: { [constants.BROTLI_PARAM_QUALITY]: 1 } };

  test.each([
    ['gzip', (bytes) => gzipSync(bytes)],
    ['deflate', (bytes) => deflateSync(bytes)],
    ['br', (bytes) => brotliCompressSync(bytes, fast)],
  ])('a bomb in %s stops at the limit, and an ordinary answer is decoded', async (encoding, compress) => {
    rig.answers(compress(spaces), 200, { 'content-encoding': encoding });
    await expectDenied(await gateway.get('/rows'), 'response-too-large');
    rig.answers(compress('{"stream":"alpha"}'), 200, { 'content-encoding': encoding });
    expect((await gateway.get('/rows')).text).toBe('{"stream":"alpha"}');
  });

  test.each([
    ['an unknown encoding', 'zstd', Buffer.from('{}')],
    ['two encodings', 'gzip, gzip', gzipSync(gzipSync('{}'))],
    ['gzip that is none', 'gzip', Buffer.from('{"stream":"beta"}')],
  ])('%s is denied', async (_, encoding, body) => {
    rig.answers(body, 200, { 'content-encoding': encoding });
    await expectDenied(await gateway.get('/rows'), 'response-unreadable');
  });

  test('a million open brackets, bare, embedded or in a request', async () => {
    const brackets = '['.repeat(1_000_000);
    for (const body of [brackets, JSON.stringify({ text: brackets })]) {
      rig.answers(body);
      await expectDenied(await gateway.get('/rows'), 'response-too-large');
    }
    expect((await gateway.send('POST', '/rows', { body: brackets })).status).toBe(400);
  });

  const EVENTS = { 'content-type': 'text/event-stream' };
  test.each([
    ['string', JSON_TYPE, '{"text":"', 'x'],
    ['string under a watched key', JSON_TYPE, '{"stream":"', 'x'],
    ['key', JSON_TYPE, '{"', 'x'],
    ['bomb', { ...JSON_TYPE, ...GZIP }, '', gzipSync(spaces)],
    ['event on one line', EVENTS, 'data: "', 'x'],
    ['event of many lines', EVENTS, '', `data: ${'x'.repeat(1000)}\n`],
    ['event of empty lines', EVENTS, '', 'data:\n'],
    ['comment', EVENTS, ':', 'x'],
    ['field of an unknown name', EVENTS, '', 'x'],
  ])('an endless %s is denied, and its upstream call ended', async (_, headers, start, piece) => {
    const held = rig.hold();
    const calling = gateway.get('/rows');
    (await held).writeHead(200, headers).write(start);
    const flow = flood(await held, Buffer.concat(Array(Math.ceil(65_536 / piece.length)).fill(Buffer.from(piece))));
    const answer = await calling;
    // On a slow machine a keep-alive opens the stream first.
    expect(answer.text).toContain('access-denied');
    expect(await gateway.cause(answer)).toBe('response-too-large');
    await flow.closed;
  });
});

describe('an event stream', () => {
  test.each(['\n', '\r\n', '\r'])('with lines ending in %j holds nothing for its keep-alives', async (end) => {
    const held = rig.hold();
    const streaming = gateway.stream('GET', '/rows');
    const lines = (...all) => all.map((line) => line + end).join('');
    const before = await held.then(() => gateway.metric('rowfence_buffered_bytes'));
    startEvents(await held).write(lines('data: 1', '') + lines(': ping', '').repeat(1000));
    const answer = await streaming;
    (await held).write(`${lines(': ping', '').repeat(1000)}data: 1234567`);
    await until(async () => (await gateway.metric('rowfence_buffered_bytes')) === before + 7);
    (await held).end(lines('', ''));
    expect((await answer.ended).text).toBe('data: 1\n\ndata: 1234567\n\n');
  });

  test('that is compressed is passed on event by event', async () => {
    const held = rig.hold();
    const streaming = gateway.stream('GET', '/rows');
    const gzip = createGzip({ flush: constants.Z_SYNC_FLUSH });
    gzip.pipe(startEvents(await held, GZIP));
    gzip.write(event({ stream: 'alpha' }));
    const answer = await streaming;
    await until(() => answer.text.includes('alpha'));
    gzip.write(event({ stream: 'beta' }));
    expect((await answer.ended).text).toMatch(/^data: \{"stream":"alpha"\}\n\nevent: error\ndata: .*access-denied/);
  });
});

test('a body in chunks of one byte arrives whole, both ways', async () => {
  const body = JSON.stringify(Array.from({ length: 2000 }, (_, at) => at));
  const chunked = `${[...body].map((byte) => `1\r\n${byte}\r\n`).join('')}0\r\n\r\n`;
  const head = 'Content-Type: application/json\r\nTransfer-Encoding: chunked\r\nConnection: close\r\n\r\n';
  rig.upstream.answer = (_request, { socket }) => socket.end(`HTTP/1.1 200 OK\r\n${head}${chunked}`);
  const raw = gateway.raw();
  const { authorization } = await rig.bearer('acme');
  raw.socket.write(`POST /rows HTTP/1.1\r\nHost: x\r\nAuthorization: ${authorization}\r\n${head}${chunked}`);
  await raw.closed;
  expect([rig.upstream.received[0].body, raw.text.split('\r\n\r\n')[1]]).toEqual([body, body]);
});

test('a connection is still good after a denial, a rejection and a failure', async () => {
  const agent = new Agent({ keepAlive: true, maxSockets: 1 });
  rig.answers('down', 500, { 'content-type': 'text/plain' });
  const answers = [];
  const padding = JSON.stringify(''.padEnd(200_000));
  for (const options of [{ as: null, body: padding }, { body: ''.padEnd(5 * MIB) }, { body: '{' }, {}]) {
    answers.push(await gateway.send(options.body ? 'POST' : 'GET', '/rows', { agent, ...options }));
  }
  expect(answers.map(({ status }) => status)).toEqual([401, 413, 400, 500]);
  expect(answers[1].response.req.reusedSocket && answers[3].response.req.reusedSocket).toBe(true);
  agent.destroy();
});
