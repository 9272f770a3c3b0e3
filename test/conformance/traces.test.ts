import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { WebSocket, WebSocketServer } from 'ws';
import { startCollector } from '../support/collector.ts';
import { event, refOf, startEvents, useRig } from '../support/rig.ts';
import { sendJson } from '../support/upstream.ts';
import { until } from '../support/waiting.ts';

const classes = ['stream-state'];
const FLOOR_MS = 400;
const rig = useRig({
  settings: { upstream: { headers: { authorization: 'Bearer SECRET-credential' } } },
  policy: {
    tools: {
      show: { classes, routes: ['GET /invoices', 'GET /invoices/:id'] },
      search: { classes, inject: 'streams', routes: ['POST /search'] },
      edit: {
        classes,
        owner: { get: '/owners/{id}', at: '/org' },
        routes: ['PATCH /invoices/:id'],
        floor_ms: FLOOR_MS,
      },
      void: { classes, owner: { tool: 'invoice_get', arguments: { id: '{id}' }, at: '/org' } },
      trial: { classes, shadow: true },
    },
    prompts: { greet: { classes } },
    resources: { 'doc://docs/{name}': { classes } },
    passthrough: [{ route: 'GET /static/*rest', access: 'public' }],
  },
  bindings: [{ subject: 'acme', tenant: 'Acme', streams: ['alpha'] }],
});

let collector;
beforeAll(async () => {
  collector = await startCollector();
  rig.gateway = await rig.site.serve({ env: collector.env });
});
afterAll(() => collector.close());

function parent(flags = '01') {
  const [traceId, spanId] = [16, 8].map((bytes) => randomBytes(bytes).toString('hex'));
  return { traceId, spanId, traceparent: `00-${traceId}-${spanId}-${flags}` };
}

/** Makes a request under a new parent, and gives its answer with its spans. */
async function traced(send, headers = {}) {
  const caller = parent();
  const answer = await send({ headers: { traceparent: caller.traceparent, ...headers } });
  const spans = await collector.trace(caller.traceId);
  return { caller, answer, spans, own: spans[0], names: spans.map(({ name }) => name) };
}

const headerOf = ({ traceId, spanId }) => `00-${traceId}-${spanId}-01`;
const upstreamAt = () => ({ 'server.address': '127.0.0.1', 'server.port': Number(new URL(rig.upstream.url).port) });

describe('a route', () => {
  test('names no tenant for a subject with no binding, whose name is text that an outsider chose', async () => {
    const { answer, own } = await traced((options) => rig.get('/invoices', { ...options, as: 'dana@example.com' }));
    expect(own.attributes['rowfence.ref']).toBe(refOf(answer.text));
    expect(own.attributes).not.toHaveProperty(['rowfence.tenant']);
  });

  test("joins the caller's trace, and hangs the upstream under its own span", async () => {
    const before = Date.now();
    const { caller, spans } = await traced((options) => rig.get('/invoices/7?page=2', options), { tracestate: 'a=1' });
    const [own, sent] = spans;
    expect(spans).toMatchObject([
      { name: 'GET /invoices/:id', kind: 'server', parentSpanId: caller.spanId, isError: false },
      { name: 'GET /invoices/:id', kind: 'client', parentSpanId: own.spanId, isError: false },
    ]);
    const http = { 'http.request.method': 'GET', 'http.response.status_code': 200 };
    expect(own.attributes).toEqual({
      ...http,
      'http.route': '/invoices/:id',
      'url.scheme': 'http',
      'network.protocol.version': '1.1',
      'rowfence.tenant': 'Acme',
      'rowfence.tool': 'show',
    });
    expect(sent.attributes).toEqual({
      ...http,
      ...upstreamAt(),
      'url.template': '/invoices/:id',
      'network.transport': 'tcp',
    });
    expect(rig.last.headers).toMatchObject({ traceparent: headerOf(sent), tracestate: 'a=1' });
    const times = [before - 2, own.start, sent.start, sent.end, own.end, Date.now() + 2];
    expect(times).toEqual(times.toSorted((a, b) => a - b));
    expect(sent.end).toBeGreaterThan(sent.start);
    expect(own.resource).toMatchObject({ 'service.name': 'rowfence', 'process.pid': rig.gateway.child.pid });
  });

  test.each([undefined, 'a header', `00-${'0'.repeat(32)}-${'1'.repeat(16)}-01`])(
    'starts a trace when traceparent is %s, and logs its id',
    async (traceparent) => {
      await rig.get('/invoices', { headers: { ...(traceparent && { traceparent }), tracestate: 'a=1' } });
      const [, traceId] = rig.last.headers.traceparent.split('-');
      const [own, sent] = await collector.trace(traceId);
      expect(own.parentSpanId).toBeUndefined();
      expect(rig.last.headers.traceparent).toBe(headerOf(sent));
      expect(rig.last.headers.tracestate).toBeUndefined();
      expect(await until(() => rig.gateway.log.find((line) => line.trace_id === traceId))).toMatchObject({
        tool: 'show',
      });
    },
  );

  test('gives a look-up a span of its own, before the call', async () => {
    rig.answers({ org: 'alpha' });
    const { spans, own } = await traced((options) => rig.send('PATCH', '/invoices/7', { ...options, body: {} }));
    expect(spans.slice(1)).toMatchObject([
      { name: 'GET', parentSpanId: own.spanId, attributes: { 'rowfence.lookup': true } },
      { name: 'PATCH /invoices/:id', parentSpanId: own.spanId },
    ]);
    expect(spans[1].end).toBeLessThanOrEqual(spans[2].start);
    expect(rig.upstream.received.map(({ headers }) => headers.traceparent)).toEqual(spans.slice(1).map(headerOf));
  });

  test("carries a denial's ref but not its cause, and the floor is not the upstream's time", async () => {
    rig.answers({ org: 'beta' });
    const { answer, spans, own } = await traced((options) =>
      rig.send('PATCH', '/invoices/7', { ...options, body: {} }),
    );
    expect(own).toMatchObject({ isError: false, attributes: { 'http.response.status_code': 403 } });
    expect(own.attributes['rowfence.ref']).toBe(refOf(answer.text));
    expect(JSON.stringify(spans)).not.toContain(await rig.causeOf(answer));
    expect(spans).toHaveLength(2);
    expect(own.end - own.start).toBeGreaterThanOrEqual(FLOOR_MS);
    expect(spans[1].end).toBeLessThanOrEqual(Date.parse(rig.site.ledgerRow(refOf(answer.text)).at) + 3);
  });

  test.each([
    ['answers 500', (response) => sendJson(response, {}, 500), '500'],
    ['hangs up', (response) => response.destroy(), 'no-answer'],
    [
      'stops half way',
      (response) =>
        response.writeHead(200, { 'content-type': 'application/json' }).write('[', () => response.destroy()),
      'cut-off',
    ],
  ])('marks an upstream that %s', async (_, answer, type) => {
    rig.upstream.answer = (_request, response) => answer(response);
    const { spans, answer: given } = await traced((options) => rig.get('/invoices', options));
    expect(spans[1]).toMatchObject({ isError: true, attributes: { 'error.type': type } });
    expect(spans[0].attributes['error.type']).toBe(given.status >= 500 ? `${given.status}` : undefined);
  });

  test('marks a stream that ends in a denial', async () => {
    rig.upstream.answer = (_request, response) =>
      startEvents(response).end(event({ stream: 'alpha' }) + event({ stream: 'beta' }));
    const { own, spans } = await traced((options) => rig.get('/invoices', options));
    expect(own.attributes).toMatchObject({ 'http.response.status_code': 200, 'error.type': 'access-denied' });
    expect(spans[1].isError).toBe(false);
  });

  test('ends the spans of a caller who leaves, with no status and no error', async () => {
    const { spans } = await traced(async (options) => {
      const held = rig.hold();
      const request = await rig.request('GET', '/invoices', options);
      await held;
      request.destroy();
    });
    expect(spans.map(({ isError }) => isError)).toEqual([false, false]);
    expect(spans[0].attributes).not.toHaveProperty(['http.response.status_code']);
  });

  test('follows a WebSocket until it closes', async () => {
    const sockets = new WebSocketServer({ server: rig.upstream.server });
    sockets.on('connection', (socket) => socket.on('message', (data) => socket.send(data)));
    let echoedAt;
    const { spans } = await traced(async (options) => {
      const socket = new WebSocket(`${rig.gateway.url}/static/live`, options);
      await once(socket, 'open');
      socket.send('hello');
      await once(socket, 'message');
      echoedAt = Date.now();
      socket.close();
    });
    sockets.close();
    expect(spans).toMatchObject(
      Array(2).fill({ name: 'GET /static/*rest', attributes: { 'http.response.status_code': 101 } }),
    );
    expect(spans[1].end).toBe(spans[0].end);
    expect(spans[1].end).toBeGreaterThan(echoedAt - 2);
  });
});

describe('MCP', () => {
  test.each([false, true])('names a call by its method and tool (event stream: %s)', async (sse) => {
    rig.results({ content: [] }, { sse });
    const { spans } = await traced((options) => rig.call('show', {}, options), {
      'mcp-protocol-version': '2025-11-25',
    });
    const attributes = {
      'mcp.method.name': 'tools/call',
      'mcp.protocol.version': '2025-11-25',
      'gen_ai.tool.name': 'show',
      'gen_ai.operation.name': 'execute_tool',
      'jsonrpc.request.id': '1',
      'network.transport': 'tcp',
    };
    expect(spans).toMatchObject([
      { name: 'tools/call show', kind: 'server', isError: false, attributes: { ...attributes, 'http.route': '/mcp' } },
      { name: 'tools/call show', kind: 'client', isError: false, attributes: { ...attributes, ...upstreamAt() } },
    ]);
    expect(JSON.parse(rig.last.body).params).not.toHaveProperty('_meta');
  });

  test.each([
    ['prompts/get', { name: 'greet' }, 'prompts/get greet', { 'gen_ai.prompt.name': 'greet' }],
    ['resources/read', { uri: 'doc://docs/a' }, 'resources/read', { 'rowfence.tool': 'doc://docs/{name}' }],
    ['ping', {}, 'ping', { 'mcp.method.name': 'ping' }],
    ['tools/call', { name: 'unheard_of' }, 'tools/call', { 'error.type': '-31403' }],
    ['tools/call', {}, 'tools/call', { 'error.type': '-32600' }],
    ['unheard/of', {}, 'POST /mcp', { 'error.type': '-31403' }],
  ])('names %s %j', async (method, params, name, attributes) => {
    rig.results({});
    expect((await traced((options) => rig.rpc(method, params, options))).own).toMatchObject({ name, attributes });
  });

  test('takes the parent in _meta, links the header, and replaces both', async () => {
    rig.results({});
    const [inMeta, inHeader] = [parent(), parent()];
    const body = (traceparent) =>
      `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"show","arguments":{"n":12345678901234567890,` +
      `"traceparent":"${inMeta.traceparent}"},"_meta":{"traceparent":"${traceparent}","tracestate":"m=1"}}}`;
    await rig.post(body(inMeta.traceparent), { headers: { traceparent: inHeader.traceparent, tracestate: 'h=1' } });
    const [own, sent] = await collector.trace(inMeta.traceId);
    expect(own).toMatchObject({
      parentSpanId: inMeta.spanId,
      links: [{ traceId: inHeader.traceId, spanId: inHeader.spanId }],
    });
    expect(rig.last.body).toBe(body(headerOf(sent)));
    expect(rig.last.headers.traceparent).toBe(headerOf(sent));
    expect(rig.last.headers.tracestate).toBeUndefined();
  });

  test('joins the parent in _meta when the call is denied, too', async () => {
    const { traceId, spanId, traceparent } = parent();
    const { text } = await rig.rpc('tools/call', {
      name: 'show',
      arguments: { stream: 'beta' },
      _meta: { traceparent },
    });
    expect(await collector.trace(traceId)).toMatchObject([
      {
        name: 'tools/call show',
        parentSpanId: spanId,
        isError: true,
        attributes: { 'rowfence.ref': refOf(text), 'rpc.response.status_code': '-31403' },
      },
    ]);
  });

  test("leaves a route's body as it is, whatever it looks like", async () => {
    const body = { id: 1, method: 'ping', params: { _meta: { traceparent: parent().traceparent } } };
    await traced((options) => rig.send('POST', '/search', { ...options, body }));
    expect(JSON.parse(rig.last.body)).toEqual({ ...body, streams: ['alpha'] });
  });

  test("names a look-up by the policy's tool", async () => {
    rig.results({ content: [], structuredContent: { org: 'alpha' } }, { sse: true });
    const { names } = await traced((options) => rig.call('void', { id: 7 }, options));
    expect(names).toEqual(['tools/call void', 'tools/call invoice_get', 'tools/call void']);
  });

  test.each([
    [{ result: { content: [], isError: true } }, 'tool_error', undefined],
    [{ error: { code: -32602, message: 'no' } }, '-32602', '-32602'],
    [{ error: { code: 'text', message: 'no' } }, '_OTHER', '_OTHER'],
  ])("reports the server's %j on both spans", async (reply, type, code) => {
    rig.answers({ jsonrpc: '2.0', id: 1, ...reply });
    const { spans } = await traced((options) => rig.call('show', {}, options));
    expect(
      spans.map(({ isError, attributes: all }) => [isError, all['error.type'], all['rpc.response.status_code']]),
    ).toEqual(Array(2).fill([true, type, code]));
  });

  test('marks a violation in shadow, which is no error', async () => {
    rig.results({ stream: 'beta' });
    const { own } = await traced((options) => rig.call('trial', {}, options));
    expect(own).toMatchObject({
      isError: false,
      attributes: { 'rowfence.shadow': true, 'rowfence.ref': expect.any(String) },
    });
  });
});

describe('what stays out', () => {
  test("no span holds a token, a credential, or a caller's or an upstream's text", async () => {
    const headers = { tracestate: 'a=SECRET', baggage: 'a=SECRET', 'user-agent': 'SECRET', host: 'SECRET' };
    const token = await rig.token();
    const mcp = (method, params, more) => (options) =>
      rig.rpc(method, params, { id: 'SECRET', headers: { ...options.headers, ...more } });
    const calls = [
      (options) => rig.get('/invoices/SECRET?SECRET=SECRET', { ...options, token }),
      (options) => rig.get('/SECRET', options),
      (options) => rig.get('/static/SECRET', options),
      (options) => rig.get('/invoices/%SECRET', options),
      (options) => rig.get('/invoices', { ...options, token: 'SECRET' }),
      (options) => rig.send('PATCH', '/invoices/SECRET', { ...options, body: { note: 'SECRET' } }),
      (options) => rig.send('PROPFIND', '/mcp', options),
      mcp('tools/call', { name: 'show', arguments: { note: 'SECRET' }, _meta: { traceparent: 'SECRET' } }),
      mcp('tools/call', { name: 'void', arguments: { id: 'SECRET' } }),
      mcp('tools/call', { name: 'show', arguments: { stream: 'SECRET' } }, { 'mcp-protocol-version': 'SECRET' }),
      mcp('tools/call', { name: 'SECRET' }),
      mcp('prompts/get', { name: 'SECRET' }),
      mcp('resources/read', { uri: 'doc://docs/SECRET' }),
      mcp('resources/read', { uri: 'other://SECRET' }),
      mcp('ping', {}, { 'mcp-session-id': 'SECRET' }),
      mcp('SECRET', {}),
    ];
    const answers = [
      { result: { note: 'SECRET' }, org: 'alpha' },
      { result: { stream: 'SECRET' }, org: 'SECRET' },
      { error: { code: 'SECRET', message: 'SECRET' } },
    ];
    for (const answer of answers) {
      rig.answers({ jsonrpc: '2.0', id: 'SECRET', ...answer }, 200, { 'content-language': 'SECRET' });
      await Promise.all(calls.map((call) => traced(call, headers)));
    }
    const exported = collector.received.map(({ body }) => body).join();
    for (const text of ['SECRET', 'PROPFIND', ...token.split('.')]) expect(exported).not.toContain(text);
  });

  test('a caller is told nothing of the trace, even by an upstream that repeats the header', async () => {
    rig.upstream.answer = ({ url, headers: { traceparent } }, response) =>
      sendJson(response, { stream: url.split('/')[2] }, 200, { traceparent });
    for (const path of ['/invoices/alpha', '/invoices/beta', '/static/a']) {
      const seen = async (flags) => {
        const { status, headers, text } = await rig.get(path, { headers: { traceparent: parent(flags).traceparent } });
        return { status, headers: { ...headers, date: '' }, text: text.replace(refOf(text), '') };
      };
      const recorded = await seen('01');
      expect(recorded.headers).not.toHaveProperty('traceparent');
      expect(await seen('00')).toEqual(recorded);
    }
  });

  test('a caller that does not record is not recorded, and the upstream is told so', async () => {
    const caller = parent('00');
    await rig.get('/invoices', { headers: { traceparent: caller.traceparent } });
    expect(rig.last.headers.traceparent).toMatch(new RegExp(`^00-${caller.traceId}-(?!${caller.spanId})\\w{16}-00$`));
    await traced((options) => rig.get('/invoices', options));
    expect(collector.spans().filter(({ traceId }) => traceId === caller.traceId)).toEqual([]);
  });
});
