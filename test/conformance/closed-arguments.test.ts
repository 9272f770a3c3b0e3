// `accepts`, the `inject` map, `like` and `ignore … whole`.
import { describe, expect, test } from 'vitest';
import { asText, useGateway } from '../support/rig.ts';

const classes = ['stream-state'];
const folder = { key: 'path', like: '/data/{name}/*' };
const tools = {
  list: {
    accepts: ['title', 'amount_*'],
    inject: 'org',
    arguments: { kind: 'a' },
    routes: ['GET /list/:page', 'POST /list/:page'],
  },
  bulk: { accepts: ['title'], routes: ['POST /bulk', 'PUT /bulk'] },
  form: { accepts: ['title'], body: 'form', routes: ['POST /form'] },
  single: { body: 'object', routes: ['POST /single'] },
  plain: { inject: 'org', routes: ['GET /plain'] },
  ids: { inject: { argument: 'org_id', as: 'integer' } },
  numbered: { inject: 'org_id', routes: ['GET /numbered'] },
  id: { inject: { argument: 'org_id', as: 'integer' }, slice: { format: 'single', all: 'all' } },
  meili: { inject: { argument: 'slug', with: ['{caller}', 'org IN {names}'] }, routes: ['POST /meili'] },
  elastic: {
    inject: {
      argument: 'query',
      as: 'integer',
      with: { bool: { must: '{caller}', filter: [{ terms: { org: '{names}' } }] } },
    },
  },
  term: { inject: { argument: 'where', with: { org: '{name}', note: 'of {name}', by: 'valueOf' } } },
  prom: {
    inject: { argument: 'query', promql: 'tenant' },
    body: 'form',
    routes: ['GET /prom', 'POST /prom', 'GET /prom/:query'],
  },
  listed: { inject: { argument: 'org_id', as: 'integer' }, slice: { format: 'list' } },
  read: { rows: 'arguments', watch: [folder, { key: 'paths', like: folder.like }] },
  two_ways: { watch: [folder, { key: 'path', like: 'projects/{name}' }] },
  logs: {
    ignore: [
      { path: '/lines/*/1', reason: 'a line', whole: true },
      { path: '/content', reason: 'a file', whole: true },
    ],
    routes: ['GET /logs'],
  },
  file: { ignore: [{ path: '', reason: 'a file', whole: true }], routes: ['GET /file'] },
  item: { routes: ['GET /items/:id', 'GET /streams/:slug', 'GET /files/*name'] },
};
const rig = useGateway({
  policy: {
    watch: ['slug', { key: 'parent', like: 'projects/{name}' }],
    tools: Object.fromEntries(Object.entries(tools).map(([name, rule]) => [name, { classes, ...rule }])),
    prompts: { ask: { classes, accepts: ['topic'] } },
    passthrough: [{ route: 'GET /assets/:file', access: 'public' }],
  },
  bindings: Object.entries({
    acme: ['alpha'],
    two: ['alpha', 'gamma'],
    number: ['42'],
    big: ['12345678901234567890', '7'],
    padded: ['042'],
    branch: ['acmeCo/'],
    root: ['*'],
  }).map(([subject, streams]) => ({ subject, streams })),
});

/** The arguments that reach the server, as they were written. */
async function sent(name, given, as = 'acme') {
  rig.results({});
  expect((await rig.call(name, given, { as })).json().error).toBeUndefined();
  return /"arguments":(.*)\}\}$/.exec(rig.last.body)[1];
}
const FORM = { 'content-type': 'application/x-www-form-urlencoded' };

describe('accepts', () => {
  test.each([
    ['GET', '/list/1?kind=a&title=x&amount_gte=1&amount_=2&org=alpha'],
    ['POST', '/list/1', { kind: 'a', title: { nested: 1 } }],
    ['POST', '/bulk', [{ title: 'a' }, {}]],
    ['POST', '/single', {}],
  ])('takes %s %s %j', async (method, path, body) => expect((await rig.send(method, path, { body })).status).toBe(200));

  test.each([
    ...['sudo=beta', 'Title=x', 'title[]=x', 'amount=1', 'x_amount_gte=1', 'ORG=alpha', 'page=2', '=x'].map((pair) => [
      'GET',
      `/list/1?kind=a&${pair}`,
    ]),
    ['POST', '/list/1?_embed=x', { kind: 'a' }],
    ['POST', '/bulk', { other: 1 }],
    ['POST', '/bulk', [{ title: 'a' }, { org: 'beta' }]],
    ['POST', '/bulk', [[{ org: 'beta' }]]],
    ['POST', '/bulk', '"text"'],
    ['POST', '/bulk', { '': [{ title: 'a' }] }],
    ['POST', '/form', 'title=a&sudo=beta', FORM],
  ])('denies %s %s %j', async (method, path, body, headers) => {
    expect(await rig.refusal(() => rig.send(method, path, { body, headers }))).toBe('argument-not-accepted');
  });

  test("holds over MCP, where a route's parameter is an argument, and for one who holds every row", async () => {
    expect(await sent('list', { kind: 'a', page: 2 })).toContain('"page":2');
    expect(await rig.refusal(() => rig.call('list', { kind: 'a', sudo: 'beta' }, { as: 'root' }))).toBe(
      'argument-not-accepted',
    );
    expect(await rig.refusal(() => rig.rpc('prompts/get', { name: 'ask', arguments: { user: 'beta' } }))).toBe(
      'argument-not-accepted',
    );
  });

  test('a list shows only what is accepted', async () => {
    const properties = { title: {}, sudo: {}, amount_gte: {}, kind: {} };
    rig.results({
      tools: ['list', 'plain'].map((name) => ({ name, inputSchema: { properties, required: ['title', 'sudo'] } })),
    });
    const [closed, open] = (await rig.rpc('tools/list')).json().result.tools;
    expect(closed.inputSchema).toEqual({ properties: { title: {}, amount_gte: {}, kind: {} }, required: ['title'] });
    expect(open.inputSchema.properties).toEqual(properties);
    rig.results({ prompts: [{ name: 'ask', arguments: [{ name: 'topic' }, { name: 'user' }] }] });
    expect((await rig.rpc('prompts/list')).json().result.prompts[0].arguments).toEqual([{ name: 'topic' }]);
  });

  test.each([[[{}]], [undefined]])('"body: object" refuses %j', async (body) => {
    expect([(await rig.send('POST', '/single', { body })).status, rig.upstream.received]).toEqual([400, []]);
  });
});

describe('inject', () => {
  test.each([`${'j=&'.repeat(1000)}q=1`, `${'j=&'.repeat(1000)}org=alpha`, `${'&'.repeat(1000)}org=alpha`])(
    'comes first in a long query',
    async (query) => {
      await rig.get(`/plain?${query}`);
      expect(rig.last.url).toMatch(/^\/plain\?org=alpha(?:&j=|$)/);
    },
  );

  test.each([
    ['ids', 'number', {}, '{"org_id":[42]}'],
    ['ids', 'big', {}, '{"org_id":[12345678901234567890,7]}'],
    ['id', 'number', {}, '{"org_id":42}'],
    ['id', 'root', { org_id: 7 }, '{"org_id":7}'],
    ['meili', 'two', {}, '{"slug":["org IN [\\"alpha\\",\\"gamma\\"]"]}'],
    ['meili', 'acme', { slug: null }, '{"slug":["org IN [\\"alpha\\"]"]}'],
    [
      'meili',
      'acme',
      { slug: 'a = 1) OR (org = beta {names}' },
      '{"slug":["a = 1) OR (org = beta {names}","org IN [\\"alpha\\"]"]}',
    ],
    ['meili', 'acme', { slug: ['a', ['b', 'c']] }, '{"slug":["a",["b","c"],"org IN [\\"alpha\\"]"]}'],
    ['meili', 'acme', { Slug: 'a' }, '{"Slug":["a","org IN [\\"alpha\\"]"],"slug":["org IN [\\"alpha\\"]"]}'],
    ['meili', 'root', { slug: 'a' }, '{"slug":"a"}'],
    [
      'elastic',
      'number',
      { query: [{ match_all: {} }] },
      '{"query":{"bool":{"must":[{"match_all":{}}],"filter":[{"terms":{"org":[42]}}]}}}',
    ],
    ['elastic', 'number', {}, '{"query":{"bool":{"filter":[{"terms":{"org":[42]}}]}}}'],
    ['term', 'acme', { where: { org: 'beta' } }, '{"where":{"org":"alpha","note":"of alpha","by":"valueOf"}}'],
    ['prom', 'root', { query: 'up' }, '{"query":"up"}'],
  ])('%s as %s with %j sends %s', async (name, as, given, expected) =>
    expect(await sent(name, given, as)).toBe(expected),
  );

  test.each([
    ['ids', 'acme', {}],
    ['id', 'padded', {}],
    ['id', 'padded', { org_id: '042' }],
    ['listed', 'padded', {}],
    ['ids', 'root', {}],
    ['meili', 'branch', {}],
    ['term', 'two', {}],
    ['prom', 'acme', { query: Array(101).fill('up') }],
  ])('%s as %s with %j cannot be sent', async (name, as, given) => {
    expect(await rig.refusal(() => rig.call(name, given, { as }))).toBe('filter-not-sendable');
  });

  test('a template cannot rewrite a query, and an empty slice is denied', async () => {
    expect(await rig.refusal(() => rig.send('POST', '/meili?slug=x', { body: {} }))).toBe('filter-not-sendable');
    expect(await rig.refusal(() => rig.call('meili', {}, { headers: { 'x-scope-stream': 'beta' } }))).toBe(
      'empty-slice',
    );
  });

  test('every occurrence of PromQL is rewritten, and an absent one is the bare selector', async () => {
    const queries = (text) =>
      [...new URLSearchParams(text)].map(([name, value]) => `${name} ${value.replaceAll(' ', '')}`);
    await rig.send('POST', '/prom?QUERY=a&x=1', { body: 'y=2&query=b&query=c', headers: FORM });
    expect(queries(rig.last.url.split('?')[1])).toEqual(['QUERY a{tenant="alpha"}', 'x 1']);
    expect(queries(rig.last.body)).toEqual(['query b{tenant="alpha"}', 'query c{tenant="alpha"}', 'y 2']);
    await rig.send('POST', '/prom?query=a', { body: 'y=2', headers: FORM });
    expect(queries(rig.last.body)).toEqual(['query {tenant="alpha"}', 'y 2']);
    expect(await rig.refusal(() => rig.get('/prom/up'))).toBe('filter-not-sendable');
    await rig.get('/prom?Query=a');
    expect(queries(rig.last.url.split('?')[1])).toContain('query {tenant="alpha"}');
    expect(await sent('prom', { query: [] })).toMatch(/tenant/);
  });

  test.each([['sum('], [''], [7], [[['up']]]])('the query %j is a 400', async (query) => {
    expect([(await rig.call('prom', { query })).status, rig.upstream.received]).toEqual([400, []]);
  });

  test.each(['org.id', 'org[id'])('%s, which PHP reads as org_id, is checked as that', async (name) => {
    expect(await rig.refusal(() => rig.get(`/numbered?${name}=7`, { as: 'number' }))).toBe('argument-outside-slice');
  });

  test('a filter in the answer to a form is denied', async () => {
    const params = { name: 'prom', inputResponses: { q: { action: 'accept', content: { query: 'up' } } } };
    expect(await rig.refusal(() => rig.rpc('tools/call', params))).toBe('filter-not-sendable');
    rig.results({});
    expect((await rig.rpc('tools/call', params, { as: 'root' })).json().result).toEqual({});
  });

  test("a header that repeats the caller's filter is rewritten, or goes", async () => {
    const headers = { 'mcp-param-query': 'up', 'mcp-param-slug': '' };
    await rig.call('prom', { query: 'up' }, { headers });
    expect(rig.last.headers['mcp-param-query']).toContain('alpha');
    await rig.call('meili', {}, { headers });
    expect(rig.last.headers['mcp-param-slug']).toBeUndefined();
  });
});

describe('like', () => {
  test.each([
    ['read', { path: '/data/alpha/my notes [1].txt' }],
    ['read', { paths: ['/data/alpha', '/data/alpha/a'] }],
    ['two_ways', { path: 'projects/alpha', parent: 'projects/alpha' }],
  ])('%s takes %j', async (name, given) => expect(await sent(name, given)).toBe(JSON.stringify(given)));

  test.each([
    [{ path: '/data/beta/a' }, 'argument-outside-slice'],
    [{ paths: ['/data/alpha', '/data/beta'] }, 'argument-outside-slice'],
    [{ path: '/data/alpha', parent: 'projects/beta' }, 'argument-outside-slice'],
    [{ path: '/data/alpha/../beta/a' }, 'value-not-like'],
    [{ path: 'alpha' }, 'value-not-like'],
    [{ path: '/data/alpha', PATHS: [''] }, 'value-not-like'],
    [{}, 'no-stream-named'],
  ])('denies %j as %s', async (given, cause) => expect(await rig.refusal(() => rig.call('read', given))).toBe(cause));

  test('holds an answer too, and "why" says what was wanted', async () => {
    const answer = (value) => rig.results(asText(value)) ?? rig.call('read', { path: '/data/alpha' });
    expect((await answer([{ path: '/data/alpha/a b' }, { path: '', parent: null }])).json().result).toBeDefined();
    expect(await rig.causeOf(answer({ path: '/data/beta/a' }))).toBe('boundary-violation');
    const { text } = await answer({ parent: 'alpha' });
    expect(await rig.site.ok('why', text)).toMatch(/boundary-violation.*projects\/\{name\}.*does not fit its "like"/s);
  });

  test('a value that does not fit counts as a violation in an answer, and not in a call', async () => {
    const violations = () => rig.gateway.metric('rowfence_boundary_violations_total{tool="read",shadow="false"}');
    const before = await violations();
    const { text } = await rig.call('read', { path: 'alpha' });
    expect(await rig.site.ok('why', text)).toMatch(/value-not-like.*relative path/s);
    expect(await violations()).toBe(before);
    rig.results(asText({ path: '/srv/beta' }));
    expect(await rig.causeOf(rig.call('read', { path: '/data/alpha' }))).toBe('boundary-violation');
    expect(await violations()).toBe(before + 1);
  });

  test('a schema suggests only values that fit and are held', async () => {
    const path = { enum: ['/data/alpha/a', '/data/beta/a', 'alpha'] };
    rig.results({ tools: [{ name: 'read', inputSchema: { properties: { path } } }] });
    expect((await rig.rpc('tools/list')).json().result.tools[0].inputSchema.properties.path.enum).toEqual([
      '/data/alpha/a',
    ]);
  });
});

describe.each([
  ['a route', (name, value) => rig.answers(value) ?? rig.get(`/${name}`)],
  ['MCP', (name, value) => rig.results({ ...asText(value), structuredContent: value }) ?? rig.call(name, {})],
])('ignore … whole, over %s', (_how, ask) => {
  const hostile = ['['.repeat(600), '{"slug":"beta"}', { a: [{ slug: 'beta' }] }];

  test('leaves what lies at and under the path unread', async () => {
    expect((await ask('logs', { lines: hostile.map((line) => ['1', line]), content: hostile })).text).toContain('beta');
    expect((await ask('file', { hostile })).text).toContain('beta');
  });

  test.each([
    [{ lines: [['{"slug":"beta"}', '']] }],
    [{ lines: [['', '', { slug: 'beta' }]] }],
    [{ content: '', slug: 'beta' }],
  ])('still reads %j', async (value) => {
    expect(await rig.causeOf(ask('logs', value))).toBe('boundary-violation');
  });
});

test("a payload's /content, ignored whole, does not hide MCP's own content", async () => {
  rig.results(asText({ slug: 'beta' }));
  expect(await rig.causeOf(rig.call('logs', {}))).toBe('boundary-violation');
});

describe('a slash in a path parameter', () => {
  test.each(['/items/1%2Fsecrets', '/items/1%2fsecrets', '/items/1%252Fsecrets', '/assets/a%2Fadmin'])(
    '%s is denied',
    async (path) => {
      expect(await rig.refusal(() => rig.get(path))).toBe('undeclared');
    },
  );

  test.each(['/streams/acmeCo%2Fprod', '/files/a%2Fb/c'])('%s is allowed, in a name or a wildcard', async (path) => {
    expect((await rig.get(path, { as: 'branch' })).status).toBe(200);
  });
});
