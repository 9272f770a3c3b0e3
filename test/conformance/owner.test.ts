import { beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { asText, event, startEvents, useGateway } from '../support/rig.ts';
import { sendJson } from '../support/upstream.ts';

const classes = ['stream-state'];
const write = { classes, needs: 'write' };
const invoice = { get: '/invoices/{id}', at: '/org' };
const chain = (first, next) => Object.fromEntries([...Object.entries(first), ['then', next]]);
const rig = useGateway({
  settings: { upstream: { headers: { authorization: 'Bearer ours' } }, forward_headers: ['x-note'] },
  policy: {
    tools: {
      edit: { ...write, owner: invoice, routes: ['PATCH /invoices/:id', 'POST /batch', 'DELETE /invoices'] },
      comment: {
        ...write,
        owner: chain({ get: '/comments/{id}', at: '/invoices' }, { ...invoice, get: '/invoices/{found}' }),
      },
      link: { ...write, owner: [invoice, { get: '/invoices/{parent}', at: '/org', optional: true }] },
      maybe: { ...write, owner: { ...invoice, optional: true }, routes: ['POST /maybe'] },
      move: { ...write, owner: { ...invoice, get: '/invoices/{to_id}' }, routes: ['DELETE /move'] },
      scoped: { ...write, require: ['{org}'], owner: { get: '/pairs/{org}?b={b}', at: '/org', optional: true } },
      folder: { ...write, owner: { ...invoice, optional: true }, watch: ['org'], routes: ['DELETE /folders/:id'] },
      either: { ...write, watch: ['org'], owner: { get: '/pairs/{a}?b={b}', at: '/org', optional: true } },
      by_paths: { classes, owner: { ...invoice, at: '/folders', like: '/data/{name}/*' } },
      pair: { ...write, owner: { get: '/pairs/{a}?b={b}', at: '/org' } },
      by_tool: { ...write, owner: { tool: 'invoice_get', arguments: { id: '{id}', note: 'for {id}' }, at: '/org' } },
      by_path: { classes, owner: { ...invoice, at: '/folder', like: '/data/{name}/*' } },
    },
  },
  bindings: [
    { subject: 'acme', streams: ['alpha=write', 'gamma'] },
    { subject: 'leaver', streams: ['alpha=write'] },
    { subject: 'mover', streams: ['alpha=write', 'gamma=write'] },
    { subject: 'root', streams: ['*=write'] },
  ],
});

const ROWS = {
  '/invoices/1': '{"org":"alpha","folder":"/data/alpha/a b","secret":"looked up"}',
  '/invoices/2': '{"org":"beta","folder":"/data/alpha/../beta"}',
  '/invoices/3': '{"org":"gamma"}',
  '/invoices/4': '{"org":null}',
  '/invoices/5': '{"org":"beta","org":"alpha"}',
  '/invoices/6': '{"org":["alpha","beta"]}',
  '/invoices/7': '{"org":{"name":"alpha"}}',
  '/invoices/8': '{"org":"alpha"',
  '/invoices/10': '{"org":["alpha",{"name":"beta"}],"folders":["/data/alpha","/srv/beta"]}',
  '/invoices/a%20b': '{"org":["alpha"]}',
  '/invoices/12345678901234567890': '{"org":"alpha"}',
  '/comments/1': '{"invoices":[1,12345678901234567890]}',
  '/comments/2': '{"invoices":[1,2]}',
  '/comments/6': '{"invoices":[1,null]}',
  '/invoices/': '{"org":"alpha"}',
  '/comments/3': '{"invoices":[]}',
  '/comments/4': '{"invoices":"../comments/1"}',
};

/** How the server sends the result of `invoice_get`. */
let frame;
function server({ method, url, body }, response) {
  if (method === 'GET') {
    const row = ROWS[url] ?? (/^\/pairs|^\/invoices\/1\d\d$/.test(url) ? ROWS['/invoices/1'] : undefined);
    return sendJson(response, row ?? {}, row ? 200 : 404);
  }
  const { id, method: called, params } = JSON.parse(body || '{}');
  if (called === 'initialize') return sendJson(response, { id, result: {} }, 200, { 'mcp-session-id': 'raw' });
  if (params?.name !== 'invoice_get') return sendJson(response, { jsonrpc: '2.0', id, result: asText('done') });
  return frame(response, id, ROWS[`/invoices/${params.arguments.id}`]);
}
beforeEach(() => {
  rig.upstream.answer = server;
  frame = (response, id, text) => sendJson(response, { id, result: { content: [{ type: 'text', text }] } });
});

const lookups = () =>
  rig.upstream.received.filter(({ method, body }) => method === 'GET' || body.includes('invoice_get'));

/** The cause of a denial that lets nothing but look-ups reach the server. */
async function stopped(answer) {
  const cause = await rig.causeOf(answer);
  expect(rig.upstream.received).toEqual(lookups());
  return cause;
}

test("a look-up comes first, with the slice and the credential and nothing of the caller's", async () => {
  const headers = { 'x-note': 'mine', 'accept-language': 'de' };
  const answer = await rig.send('PATCH', '/invoices/1', { body: { title: 'x' }, headers });
  expect([answer.status, answer.text]).toEqual([200, expect.not.stringContaining('looked up')]);
  const [lookup, call] = rig.upstream.received;
  expect([lookup.method, lookup.url, call.method]).toEqual(['GET', '/invoices/1', 'PATCH']);
  expect(lookup.headers).toMatchObject({ authorization: 'Bearer ours', 'x-stream-slice': '["alpha"]' });
  expect([lookup.headers['x-note'], lookup.headers['accept-language'], call.headers['x-note']]).toEqual([
    undefined,
    undefined,
    'mine',
  ]);
  await rig.send('PATCH', '/invoices/1', { body: {} });
  expect(lookups()).toHaveLength(2);
});

test.each([
  ['foreign', 2],
  ['held only at read', 3],
  ['nameless', 4],
  ['foreign under a repeated key', 5],
  ['shared with another tenant', 6],
  ['named by an object', 7],
  ['named by an object too', 10],
  ['cut off', 8],
  ['missing', 9],
])('a row that is %s gets the one denial', async (_what, id) => {
  const answer = await rig.send('PATCH', `/invoices/${id}`, { body: {} });
  expect([answer.status, await stopped(answer)]).toEqual([403, 'owner-not-held']);
});

test.each([
  ['a 500', (response) => sendJson(response, { org: 'alpha' }, 500)],
  ['a 401', (response) => sendJson(response, { org: 'alpha' }, 401)],
  ['a redirect', (response) => sendJson(response, { org: 'alpha' }, 302, { location: '/invoices/1' })],
  ['text', (response) => sendJson(response, { org: 'alpha' }, 200, { 'content-type': 'text/plain' })],
])('a look-up that gets %s is denied', async (_what, answer) => {
  rig.upstream.answer = (_request, response) => answer(response);
  expect(await stopped(rig.send('PATCH', '/invoices/1', { body: {} }))).toBe('owner-not-held');
});

test('an upstream that cannot be reached is a 502', async () => {
  rig.upstream.answer = (_request, response) => response.destroy();
  expect((await rig.send('PATCH', '/invoices/1', { body: {} })).status).toBe(502);
});

test.each([
  ['PATCH', '/invoices/1', { id: 2 }],
  ['PATCH', '/invoices/1', { ID: 2 }],
  ['PATCH', '/invoices/1?id=2', {}],
  ['PATCH', '/invoices/1;x', {}],
  ['POST', '/batch', { id: [1, 2] }],
  ['POST', '/batch', [{ id: 1 }, { id: 2 }]],
  ['POST', '/batch', [{ id: 1 }, { all: true }]],
  ['POST', '/batch', []],
  ['POST', '/batch?id=1', { all: true }],
  ['DELETE', '/invoices?id=1&id=2'],
  ['DELETE', '/invoices?id=1&id[]=2'],
  ['DELETE', '/invoices?id=1&id[ne]=1'],
  ['DELETE', '/invoices?ID=1'],
  ['DELETE', '/invoices'],
  ['DELETE', '/invoices', [{ id: 1 }]],
  ['POST', '/batch', { '': [{ id: 1 }] }],
  ['DELETE', '/move?to_id=1&to.id=2'],
  ['DELETE', '/move?to_id=1&to[id=2'],
])('every occurrence counts, and one must be where the server reads it: %s %s %j', async (method, path, body) => {
  expect(await stopped(rig.send(method, path, { body }))).toBe('owner-not-held');
});

test.each([
  ['DELETE', '/invoices?id=1,2'],
  ['PATCH', '/invoices/1,2'],
])('each part of a list with commas is looked up too: %s %s', async (method, path) => {
  ROWS['/invoices/1%2C2'] = ROWS['/invoices/1'];
  expect(await stopped(rig.send(method, path))).toBe('owner-not-held');
});

test.each([
  ['in another letter case', () => rig.call('maybe', { ID: 1 })],
  ['in a header', () => rig.call('maybe', {}, { headers: { 'mcp-param-id': '1' } })],
  ['beside the body', () => rig.send('POST', '/maybe?id=1', { body: {} })],
  ['in only some elements', () => rig.send('POST', '/maybe', { body: [{ id: 1 }, { all: true }] })],
])('an optional look-up does not stand for a named stream, if its id is %s', async (_where, send) => {
  expect(await rig.refusal(send)).toBe('no-stream-named');
});

test('an id past the thousandth parameter, which servers drop, is denied', async () => {
  expect(await rig.refusal(() => rig.send('DELETE', `/invoices?${'&'.repeat(1000)}id=1`))).toBe('argument-not-allowed');
});

test.each([
  [''],
  ['.'],
  ['..'],
  ['..;x'],
  ['1/x'],
  ['1\\x'],
  ['1%2fx'],
  ['\ud800'],
  [1.5],
  [true],
  [null],
  [{ $ne: 1 }],
  [[]],
  [[[1]]],
])('the id %j is denied with no look-up', async (id) =>
  expect(await rig.refusal(() => rig.call('edit', { id }))).toBe('owner-not-held'),
);

test('a value is one escaped segment, and an integer keeps its digits', async () => {
  const call =
    '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"edit","arguments":{"id":["a b",12345678901234567890]}}}';
  expect((await rig.post(call)).json().result).toBeDefined();
  await rig.call('pair', { a: 'x?y', b: 'c&d=e' });
  expect(lookups().map(({ url }) => url)).toEqual([
    '/invoices/a%20b',
    '/invoices/12345678901234567890',
    '/pairs/x%3Fy?b=c%26d%3De',
  ]);
});

test('a hundred look-ups are made, and no more', async () => {
  const ids = Array.from({ length: 100 }, (_, at) => 100 + at);
  expect((await rig.call('edit', { id: ids })).json().result).toBeDefined();
  expect(lookups()).toHaveLength(100);
  expect(await rig.refusal(() => rig.call('edit', { id: [1, ...ids] }))).toBe('owner-not-held');
  expect(await rig.refusal(() => rig.call('pair', { a: ids, b: [1, 2] }))).toBe('owner-not-held');
  ROWS['/comments/5'] = JSON.stringify({ invoices: ids });
  expect(await rig.causeOf(rig.call('comment', { id: 5 }))).toBe('owner-not-held');
  expect(lookups()).toHaveLength(101);
});

test.each([
  ['comment', { id: 1 }, undefined],
  ['comment', { id: 2 }, 'owner-not-held'],
  ['comment', { id: 3 }, 'owner-not-held'],
  ['comment', { id: 4 }, 'owner-not-held'],
  ['link', { id: 1 }, undefined],
  ['link', { id: 1, parent: 1 }, undefined],
  ['link', { id: 1, Parent: 2 }, 'owner-not-held'],
  ['maybe', { id: 1 }, undefined],
  ['maybe', {}, 'no-stream-named'],
  ['edit', { '': [{ id: 1 }] }, 'owner-not-held'],
  ['scoped', { org: 'alpha' }, undefined],
  ['either', { org: 'alpha', a: 1 }, 'owner-not-held'],
  ['by_paths', { id: 10 }, 'owner-not-held'],
  ['comment', { id: 6 }, 'owner-not-held'],
  ['by_path', { id: 1 }, undefined],
  ['by_path', { id: 2 }, 'owner-not-held'],
])('%s with %j gives %s', async (tool, given, cause) => {
  const answer = await rig.call(tool, given);
  expect(cause ? await stopped(answer) : answer.json().error).toBe(cause);
});

test.each([
  ['a header', {}, { 'mcp-param-id': '2' }],
  ['a form', { inputResponses: { q: { action: 'accept', content: { id: 2 } } } }, {}],
])('an id in %s is looked up too', async (_where, more, headers) => {
  expect(await stopped(rig.rpc('tools/call', { name: 'edit', arguments: { id: 1 }, ...more }, { headers }))).toBe(
    'owner-not-held',
  );
});

test("an id in a running task's form is looked up too", async () => {
  rig.upstream.answer = (request, response) =>
    request.body.includes('tools/call')
      ? sendJson(response, { id: 1, result: { resultType: 'task', taskId: 'raw' } })
      : server(request, response);
  const { taskId } = (await rig.call('link', { id: 1 })).json().result;
  const update = (content) => rig.rpc('tasks/update', { taskId, inputResponses: { q: { action: 'accept', content } } });
  for (const content of [{ sure: true }, { parent: 1 }]) expect((await update(content)).json().result).toBeDefined();
  rig.upstream.received.length = 0;
  for (const content of [{ parent: 2 }, { ID: 2 }]) expect(await stopped(update(content))).toBe('owner-not-held');
});

test('an optional look-up is made for an id in the path', async () => {
  expect(await stopped(rig.send('DELETE', '/folders/2?org=alpha'))).toBe('owner-not-held');
});

test('a header that repeats a number is not looked up as text', async () => {
  await rig.call('by_tool', { id: 1 }, { headers: { 'mcp-param-id': '1' } });
  expect(lookups().map(({ body }) => JSON.parse(body).params.arguments.id)).toEqual([1]);
});

test('an owner that is lost during a later look-up stops the call', async () => {
  const second = new Promise((resolve) => {
    rig.upstream.answer = (request, response) =>
      request.url === '/invoices/3' ? resolve(response) : server(request, response);
  });
  const answer = rig.call('edit', { id: [1, 3] }, { as: 'mover' });
  const response = await second;
  await rig.apply([{ subject: 'mover', streams: ['gamma=write'] }]);
  sendJson(response, ROWS['/invoices/3']);
  expect(await stopped(answer)).toBe('argument-outside-slice');
});

test('one who holds every row skips it, unless it sends a scope', async () => {
  expect((await rig.call('edit', { id: 2 }, { as: 'root' })).json().result).toBeDefined();
  expect(lookups()).toEqual([]);
  expect(await rig.causeOf(rig.call('edit', { id: 2 }, { as: 'root', headers: { 'x-scope-stream': 'alpha' } }))).toBe(
    'owner-not-held',
  );
});

test('a caller who is revoked during the look-up makes no call', async () => {
  const holding = rig.hold();
  const answer = rig.call('edit', { id: 1 }, { as: 'leaver' });
  const response = await holding;
  await rig.site.ok('identity', 'revoke', '--subject', 'leaver', '--actor', 'test');
  rig.upstream.answer = server;
  sendJson(response, ROWS['/invoices/1']);
  expect(await stopped(answer)).toBe('unbound');
});

describe('over MCP', () => {
  const progress = event({ method: 'notifications/progress', params: {} });
  test.each([
    ['text', (response, id, text) => sendJson(response, { id, result: { content: [{ text: 'Found:' }, { text }] } })],
    [
      'structured content',
      (response, id, text) => sendJson(response, `{"id":"${id}","result":{"structuredContent":${text}}}`),
    ],
    [
      'a stream that stays open',
      (response, id, text) => startEvents(response).write(progress + event({ id, result: { content: [{ text }] } })),
    ],
  ])('the owner is found in %s', async (_how, framing) => {
    frame = framing;
    expect(await stopped(rig.call('by_tool', { id: 2 }))).toBe('owner-not-held');
    const answer = await rig.call('by_tool', { id: 1 });
    expect([answer.json().result, answer.events]).toEqual([asText('done'), []]);
    expect(JSON.parse(lookups().at(-1).body).params).toEqual({
      name: 'invoice_get',
      arguments: { id: 1, note: 'for 1' },
    });
  });

  test.each([
    ['an error', (response, id, text) => sendJson(response, { id, result: { content: [{ text }], isError: true } })],
    [
      "another request's result",
      (response, _id, text) => sendJson(response, { id: 1, result: { content: [{ text }] } }),
    ],
    ['a question', (response) => startEvents(response).write(event({ id: 1, method: 'elicitation/create' }))],
    ['a stream with no response', (response) => startEvents(response).end(progress)],
  ])('%s is a denial', async (_what, framing) => {
    frame = framing;
    expect(await stopped(rig.call('by_tool', { id: 1 }))).toBe('owner-not-held');
  });

  test("it is made in the caller's session, and a session that is gone is a 404", async () => {
    const session = (await rig.rpc('initialize', {})).headers['mcp-session-id'];
    const headers = { 'mcp-session-id': session, 'mcp-protocol-version': '2025-11-25' };
    await rig.call('by_tool', { id: 1 }, { headers });
    expect(lookups()[0].headers).toMatchObject({ ...headers, 'mcp-session-id': 'raw' });
    frame = (response) => sendJson(response, {}, 404);
    expect((await rig.call('by_tool', { id: 1 }, { headers })).status).toBe(404);
  });

  test('the id of a call that was stopped is free again', async () => {
    const headers = { 'mcp-session-id': (await rig.rpc('initialize', {})).headers['mcp-session-id'] };
    await rig.causeOf(rig.call('by_tool', { id: 2 }, { headers }));
    expect((await rig.call('by_tool', { id: 1 }, { headers })).json().result).toBeDefined();
  });
});

test.each([
  ['edit', 1, { decision: 'allow', lookups: ['/invoices/1'] }],
  ['edit', 2, { decision: 'deny', cause: 'owner-not-held', detail: { slug: 'beta' } }],
  ['by_tool', 1, { decision: 'allow', lookups: ['invoice_get {"id":1,"note":"for 1"}'] }],
  ['by_tool', 2, { decision: 'deny', cause: 'owner-not-held', detail: { slug: 'beta' } }],
])('"explain" makes the look-ups of %s for the row %i, and not the call', async (tool, id, expected) => {
  rig.upstream.answer = (request, response) => {
    const { id: asked, method } = JSON.parse(request.body || '{}');
    if (method === 'initialize') return sendJson(response, { id: asked, result: { protocolVersion: '2025-11-25' } });
    return method?.startsWith('notifications') ? response.writeHead(202).end() : server(request, response);
  };
  const flags = ['--subject', 'acme', '--scope', 'stream-state', '--tool', tool, '--arguments', JSON.stringify({ id })];
  expect(JSON.parse((await rig.site.run('explain', ...flags, '--json')).stdout)).toMatchObject(expected);
  expect(rig.upstream.received.filter(({ body }) => body.includes(`"${tool}"`))).toEqual([]);
});

test('a case of "policy test" gives the look-ups their answers', async () => {
  const base = { name: 'case', scope: 'stream-state', streams: ['alpha=write'], arguments: { id: 1 }, expect: 'allow' };
  rig.site.write('cases.yaml', [
    { ...base, tool: 'edit', lookups: { '/invoices/1': { org: 'alpha' } } },
    { ...base, tool: 'by_tool', lookups: { invoice_get: { org: 'alpha' } } },
    { ...base, tool: 'by_tool', lookups: { invoice_get: { org: 'beta' } } },
    { ...base, tool: 'edit', lookups: { '/invoice/1': { org: 'beta' } } },
  ]);
  const { cases } = JSON.parse((await rig.site.run('policy', 'test', 'policy.yaml', 'cases.yaml', '--json')).stdout);
  expect(cases.map(({ got, notes }) => [got.cause, ...notes])).toEqual([
    [undefined],
    [undefined],
    ['owner-not-held'],
    ['owner-not-held', 'no look-up asked for "/invoice/1"'],
  ]);
  expect(rig.upstream.received).toEqual([]);
});

test('a look-up with no room for its answer is denied like a missing row, since a 503 would show the row', async () => {
  const gateway = await rig.serve({ limits: { buffered_bytes: 200_000 } });
  onTestFinished(() => gateway.stop('SIGKILL'));
  const large = { org: 'beta', text: 'x'.repeat(400_000) };
  rig.upstream.answer = ({ url }, response) =>
    url === '/invoices/2' ? sendJson(response, large) : sendJson(response, {}, 404);
  for (const id of [2, 404]) {
    const answer = await gateway.send('PATCH', `/invoices/${id}`);
    expect(answer.status).toBe(403);
    expect(await gateway.cause(answer)).toBe('owner-not-held');
  }
});
