import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startFleet } from '../../fixtures/fleet/server.ts';
import { event, startEvents } from '../support/messages.ts';
import { ROOT, Site } from '../support/site.ts';
import { sendJson, startUpstream } from '../support/upstream.ts';
import { flood } from '../support/waiting.ts';

const STREAMS = ['--stream', 'alpha', '--stream', 'beta'];
const FLEET_POLICY = readFileSync(join(ROOT, 'policies/fleet.yaml'), 'utf8');

const cleanUps = [];
afterAll(() => Promise.all(cleanUps.map((each) => each.close())));

/** No `init` runs: a probe needs no keys and no store. */
function siteBefore(upstream, policy, headers = {}) {
  const site = new Site({ settings: { upstream: { url: upstream.url, headers } }, policy });
  cleanUps.push(site, upstream);
  return site;
}

const only = (tools) => tools.flatMap((tool) => ['--tool', tool]);
const withClasses = (tools) =>
  Object.fromEntries(Object.entries(tools).map(([name, rule]) => [name, { classes: ['cost'], ...rule }]));

async function probe(site, ...flags) {
  const outcome = await site.run('probe', ...flags, '--json');
  const report = JSON.parse(outcome.stdout);
  const of = (tool, via) => report.results.find((each) => each.tool === tool && (!via || each.via === via));
  return { ...outcome, report, of };
}

describe('before the fleet server', () => {
  test('finds it narrowed, over MCP and on each route, and leaves the write tool alone', async () => {
    const fleet = await startFleet();
    const { status, stderr, report } = await probe(siteBefore(fleet, FLEET_POLICY), ...STREAMS);
    expect(report.results.map(({ tool, via, verdict }) => `${tool} ${via} ${verdict}`)).toEqual([
      'fleet_show mcp narrowed',
      'fleet_show GET /fleet narrowed',
      'stream_detail mcp narrowed',
      'stream_detail GET /streams/:slug narrowed',
      'cost_show mcp narrowed',
      'cost_show GET /cost narrowed',
      'spend_window mcp narrowed',
      'spend_window GET /spend narrowed',
      'board_export mcp blind',
      'board_export GET /export blind',
    ]);
    expect(report.results.flatMap(({ add, mentions }) => [...add.watch, ...add.watch_names, ...mentions])).toEqual([]);
    expect(report.skipped).toEqual(['stream_pause']);
    expect(await (await fetch(`${fleet.url}/fleet`)).text()).not.toContain('paused');
    expect(stderr).toContain('[10/10] board_export (GET /export)');
    expect(status).toBe(0);
  });

  test('finds its leak, with the key and the path, for a branch too', async () => {
    const site = siteBefore(await startFleet({ leak: true }), FLEET_POLICY);
    const { status, of } = await probe(site, '--stream', 'alpha', '--stream', 'acmeCo/');
    expect(of('fleet_show', 'GET /fleet')).toMatchObject({
      verdict: 'leaks',
      leaks: [{ as: 'alpha', slug: 'beta', key: 'stream', path: '/rows/1/stream', watched: true }],
    });
    expect(of('spend_window', 'mcp').leaks).toMatchObject([
      { key: 'bucket', path: '/result/content/0/text/rows/1/bucket' },
    ]);
    expect(of('board_export', 'GET /export')).toMatchObject({
      verdict: 'blind',
      mentions: [
        { as: 'alpha', slug: 'acmeCo/prod/api' },
        { as: 'acmeCo/', slug: 'alpha' },
      ],
    });
    expect(status).toBe(1);
  });
});

describe('before a server with plain routes only', () => {
  const own = ({ headers }) => JSON.parse(headers['x-stream-slice'])[0];
  const text =
    (type, body, end = true) =>
    (request, response) => {
      response.writeHead(200, { 'content-type': type }).write(typeof body === 'string' ? body : body(request));
      if (end) response.end();
    };
  const json = (body, status) => (request, response) => sendJson(response, body(request), status);
  const narrowed = json((request) => ({ slug: own(request) }));

  /** Each tool's rule, and how the server answers it. Its route is `GET /NAME` unless the rule says otherwise. */
  const TOOLS = {
    shadowed: [{ shadow: true }, json(() => [{ slug: 'alpha' }, { slug: 'gamma' }])],
    unwatched: [{}, json((request) => ({ owners: [own(request)], raw: JSON.stringify({ team: own(request) }) }))],
    unwatched_leak: [
      {},
      json((request) => ({ slug: own(request), rows: [{ project: 'alpha' }, { project: 'beta' }] })),
    ],
    keyed: [{}, json((request) => ({ totals: { [own(request)]: 1 } }))],
    one_sided: [{ watch: [{ key: 'team', in: 'arguments' }] }, json((request) => ({ team: own(request) }))],
    ignored: [{ ignore: [{ path: '/session', reason: 'a release channel' }] }, json(() => ({ session: 'beta' }))],
    waived: [
      { arguments: { by: ['day'] }, watch: [{ key: 'bucket', unless: { by: ['day'] } }] },
      json((request) => ({ slug: own(request), bucket: 'beta' })),
    ],
    prose: [{}, json(() => ({ note: 'Ask beta.', other: 'alphabet' }))],
    half: [{}, json((request) => (own(request) === 'alpha' ? [{ slug: 'alpha' }] : []))],
    lines: [{}, text('application/x-ndjson', '{"slug":"alpha"}\n{"project":"alpha"}\n')],
    feed: [{}, text('text/event-stream', 'data: {"slug":"alpha"}\n\ndata: {"slug":"beta"}\n\n', false)],
    log: [{ opaque: 'allow' }, text('text/event-stream', 'data: started\n\ndata: {"slug":""}\n\n')],
    csv: [{}, text('text/csv', 'a,b\n')],
    silent: [{}, () => {}],
    failing: [{}, json(() => ({ error: 'out of \u001b[31morder' }), 500)],
    failing_for_one: [
      {},
      (request, response) => sendJson(response, { slug: own(request) }, own(request) === 'beta' ? 500 : 200),
    ],
    leaking_error: [{}, json(() => ({ slug: 'gamma' }), 500)],
    leaking_refusal: [
      {},
      (request, response) => sendJson(response, { slug: 'alpha' }, own(request) === 'beta' ? 404 : 200),
    ],
    missing: [{}, json(() => ({}), 404)],
    needy: [{ routes: ['GET /needy/:id'] }, narrowed],
    by_id: [
      { routes: ['GET /by_id/:id'] },
      (request, response) => (own(request) === 'alpha' ? narrowed(request, response) : sendJson(response, {}, 404)),
    ],
    posted: [{ routes: ['POST /posted'], inject: 'project' }, narrowed],
    form: [{ routes: ['POST /form'], body: 'form', inject: 'project' }, narrowed],
    listed: [{ arguments: { kind: ['pods', 'jobs'] } }, narrowed],
    deep: [{ routes: ['GET /deep/*slug'] }, narrowed],
    foreign_argument: [{}, narrowed],
    change: [{ needs: 'write', routes: ['POST /change/:slug', 'POST /TWIN/:slug'] }, narrowed],
    remove: [{ routes: ['DELETE /remove/:slug'] }, narrowed],
    twin: [{ routes: ['POST /twin/:slug'] }, narrowed],
  };
  const ARGUMENTS = `\ufeff# Saved on Windows.\r
by_id: { id: "007" }\r
posted: { id: 12345678901234567890, filter: { note: "of {stream}" } }\r
form: [{ q: [a b, c] }, { q: d }]\r
foreign_argument: { slug: gamma }\r
`;

  let upstream;
  let site;
  let outcome;
  const received = (tool) => upstream.received.filter(({ url }) => url.split(/[/?]/)[1] === tool);

  beforeAll(async () => {
    upstream = await startUpstream((request, response) => {
      const answer = TOOLS[request.url.split(/[/?]/)[1]]?.[1] ?? json(() => ({}), 404);
      answer(request, response);
    });
    const tools = Object.entries(TOOLS).map(([name, [rule]]) => [name, { routes: [`GET /${name}`], ...rule }]);
    site = siteBefore(
      upstream,
      { tools: withClasses(Object.fromEntries(tools)) },
      { authorization: 'Bearer upstream' },
    );
    site.write('probe.yaml', ARGUMENTS);
    // Only the tools that never finish get a short time limit, so that a busy machine cannot fail the others.
    const endless = ['feed', 'silent'];
    const others = Object.keys(TOOLS).filter((tool) => !endless.includes(tool));
    const [quick, slow] = await Promise.all([
      probe(site, ...STREAMS, '--arguments', 'probe.yaml', ...only(others)),
      probe(site, ...STREAMS, '--timeout', '1.5', ...only(endless)),
    ]);
    outcome = { ...quick, of: (tool) => quick.of(tool) ?? slow.of(tool) };
  });

  test('says that nothing was called over MCP, and exits 1 for the leaks', () => {
    expect(outcome.report.no_mcp).toContain('status 404');
    expect(outcome.status).toBe(1);
  });

  test.each([
    ['shadowed', { verdict: 'leaks', leaks: [{ slug: 'gamma', path: '/1/slug' }] }],
    ['unwatched', { verdict: 'blind', add: { watch: ['owners', 'team'] } }],
    [
      'unwatched_leak',
      { verdict: 'leaks', leaks: [{ as: 'alpha', slug: 'beta', path: '/rows/1/project', watched: false }] },
    ],
    ['waived', { verdict: 'leaks', leaks: [{ as: 'alpha', slug: 'beta', watched: false }] }],
    ['keyed', { verdict: 'blind', add: { watch: [], watch_names: ['totals'] } }],
    ['one_sided', { verdict: 'blind', add: { watch: ['team'] } }],
    ['ignored', { verdict: 'blind', add: { watch: [] }, mentions: [] }],
    ['prose', { verdict: 'blind', mentions: [{ as: 'alpha', slug: 'beta', path: '/note' }] }],
    ['half', { verdict: 'narrowed', reason: 'beta got no rows of its own' }],
    [
      'lines',
      {
        verdict: 'leaks',
        leaks: [
          { as: 'beta', key: 'slug' },
          { as: 'beta', key: 'project' },
        ],
      },
    ],
    ['feed', { verdict: 'leaks', leaks: [{ as: 'alpha', slug: 'beta' }] }],
    ['log', { verdict: 'blind' }],
    ['leaking_error', { verdict: 'leaks' }],
    ['leaking_refusal', { verdict: 'leaks', leaks: [{ as: 'beta', slug: 'alpha' }] }],
    ['by_id', { verdict: 'narrowed' }],
  ])('judges the tool %s', (tool, result) => expect(outcome.of(tool)).toMatchObject(result));

  test.each([
    ['csv', 'the gateway would deny it: response-opaque'],
    ['silent', 'no complete answer within 1500 ms'],
    ['failing', 'the upstream answered 500'],
    ['failing_for_one', 'as beta, the upstream answered 500'],
    ['missing', 'the upstream answered 404'],
  ])('says why %s gave no result', (tool, reason) => {
    expect(outcome.of(tool)).toMatchObject({ verdict: 'not-called', reason: expect.stringContaining(reason) });
  });

  test.each([
    ['needy', 'it needs "id"'],
    ['foreign_argument', 'argument-outside-slice'],
    ['remove', 'needs: write'],
    ['twin', 'the gateway would deny it: empty-slice'],
  ])('sends nothing for %s, and says why', (tool, reason) => {
    expect(outcome.of(tool)).toMatchObject({ verdict: 'not-called', reason: expect.stringContaining(reason) });
    expect(received(tool)).toEqual([]);
  });

  test('never reaches a tool that needs write', () => {
    expect(outcome.report.skipped).toEqual(['change']);
    expect(received('change')).toEqual([]);
  });

  test('sends what the gateway would send', () => {
    expect(received('posted').map(({ body }) => body)).toEqual(
      ['alpha', 'beta'].map(
        (name) => `{"id":12345678901234567890,"filter":{"note":"of ${name}"},"project":["${name}"]}`,
      ),
    );
    expect(received('posted')[0].headers).toMatchObject({
      authorization: 'Bearer upstream',
      'content-type': 'application/json',
      'x-stream-slice': '["alpha"]',
    });
    expect(received('form').map(({ body }) => body)).toEqual([
      'project=alpha&q=a+b&q=c',
      'project=beta&q=a+b&q=c',
      'project=alpha&q=d',
      'project=beta&q=d',
    ]);
    expect(received('by_id')[0].url).toBe('/by_id/007');
    expect(received('listed')[0].url).toBe('/listed?kind=pods');
    expect(received('deep').map(({ url }) => url)).toEqual(['/deep/alpha', '/deep/beta']);
  });

  test('prints a table of the tools asked for', async () => {
    const tools = only(['unwatched_leak', 'keyed', 'prose']);
    const { status, stdout } = await site.run('probe', ...STREAMS, ...tools);
    expect(stdout.replace(/ +/g, ' ').split('\n').slice(0, 9)).toEqual([
      'TOOL VIA VERDICT DETAIL',
      'unwatched_leak GET /unwatched_leak leaks alpha got "beta" under the unwatched key "project", at /rows/1/project',
      ' add watch: ["project"]',
      'keyed GET /keyed blind no watched key named a stream',
      ' add watch_names: ["totals"]',
      'prose GET /prose blind no watched key named a stream',
      ' alpha got text that mentions "beta", at /note: no key can catch that',
      '',
      'narrowed: 0, leaks: 1, blind: 2, not-called: 0',
    ]);
    expect(status).toBe(1);
  });

  test.each([
    [['--stream', 'alpha'], 'at least twice'],
    [['--stream', 'alpha', '--stream', 'alpha'], '"alpha" covers "alpha"'],
    [['--stream', 'acme/api', '--stream', 'acme/'], '"acme/" covers "acme/api"'],
    [['--stream', 'alpha', '--stream', '*'], 'is not a stream or a branch'],
    [[...STREAMS, '--tool', 'keyd'], 'did you mean "keyed"?'],
    [[...STREAMS, '--timeout', 'soon'], 'a number of seconds'],
    [[...STREAMS, '--arguments', 'misspelt.yaml'], 'misspelt.yaml:2: "keyd" is not a tool of the policy: did you mean'],
    [[...STREAMS, '--arguments', 'scalar.yaml'], 'scalar.yaml:1: "keyed" needs a map'],
  ])('refuses %j before it calls anything', async (flags, message) => {
    site.write('misspelt.yaml', 'prose: {}\nkeyd: {}\n');
    site.write('scalar.yaml', 'keyed: [a]\n');
    const before = upstream.received.length;
    expect(await site.run('probe', ...flags)).toMatchObject({ status: 2, stderr: expect.stringContaining(message) });
    expect(upstream.received).toHaveLength(before);
  });
});

describe('before an MCP server', () => {
  const string = { type: 'string' };
  const needing = (properties) => ({ inputSchema: { type: 'object', properties, required: Object.keys(properties) } });
  const LISTED = {
    repo: needing({ owner: string, repo: string }),
    typed: needing({ streams: { type: 'array' }, dry: { type: 'boolean' }, project: { type: 'array' } }),
    optional: { inputSchema: { properties: { slug: string } } },
    named: { inputSchema: { properties: { slug: string } } },
    needy: needing({ query: string }),
    failing: {},
    writer: { annotations: { readOnlyHint: false } },
    destroyer: { annotations: { destructiveHint: true } },
  };
  const calls = [];
  let outcome;
  let table;

  beforeAll(async () => {
    const upstream = await startUpstream(({ url, body }, response) => {
      const { id, method, params } = JSON.parse(body || '{}');
      if (method === 'tools/call' || url !== '/mcp') calls.push(params ?? { name: url });
      const results = {
        initialize: { protocolVersion: '2025-11-25' },
        'tools/list': { tools: Object.entries(LISTED).map(([name, tool]) => ({ name, ...tool })) },
        'tools/call': {
          content: [{ type: 'text', text: 'out of \u001b[31morder' }],
          isError: params?.name === 'failing',
        },
      };
      sendJson(response, { jsonrpc: '2.0', id, result: results[method] });
    });
    const tools = {
      ...Object.fromEntries(Object.keys(LISTED).map((name) => [name, {}])),
      repo: { require: ['{owner}/{repo}'] },
      typed: { arguments: { dry: true }, inject: 'project' },
      named: { rows: 'arguments' },
      writer: { routes: ['POST /writer'] },
      gone: {},
    };
    const site = siteBefore(upstream, { tools: withClasses(tools) });
    const streams = ['--stream', 'acme/api', '--stream', 'beta/web'];
    outcome = await probe(site, ...streams);
    table = (await site.run('probe', ...streams, '--tool', 'failing')).stdout;
  });

  test('fills in what the policy and the schema tell, and no optional filter', () => {
    const first = (tool) => calls.find(({ name }) => name === tool).arguments;
    expect(first('repo')).toEqual({ owner: 'acme', repo: 'api' });
    expect(first('typed')).toEqual({ streams: ['acme/api'], dry: true, project: ['acme/api'] });
    expect(first('optional')).toEqual({});
    expect(first('named')).toEqual({ slug: 'acme/api' });
  });

  test('does not call, by any way, a tool that the server says is not read-only', () => {
    expect(outcome.of('writer', 'POST /writer').reason).toContain('not read-only');
    expect(outcome.of('destroyer').reason).toContain('not read-only');
    expect(calls.filter(({ name }) => /writer|destroyer/.test(name))).toEqual([]);
  });

  test.each([
    ['needy', 'it needs "query"'],
    ['failing', 'the tool answered with an error: out of'],
    ['gone', 'the server does not list it'],
  ])('says why %s gave no result', (tool, reason) => {
    expect(outcome.of(tool)).toMatchObject({ verdict: 'not-called', reason: expect.stringContaining(reason) });
  });

  test("the upstream's text cannot steer the terminal", () => expect(table).toContain('out of \\u{1b}[31morder'));
});

test('an upstream that is down does not pass', async () => {
  const upstream = await startUpstream();
  await upstream.close();
  const { status, stdout, stderr } = await siteBefore(upstream, FLEET_POLICY).run('probe', ...STREAMS);
  expect(stdout).toContain('ECONNREFUSED');
  expect(stderr).toContain('no read tool could be called');
  expect(status).toBe(2);
});

test('a feed is read no further than "limits.response_bytes"', async () => {
  const upstream = await startUpstream(({ url }, response) =>
    url === '/feed' ? flood(startEvents(response), event({}).repeat(1000)) : sendJson(response, {}, 404),
  );
  const site = siteBefore(upstream, { tools: withClasses({ feed: { routes: ['GET /feed'] } }) });
  site.writeSettings({ upstream: { url: upstream.url }, limits: { response_bytes: 100_000 } });
  expect((await probe(site, ...STREAMS)).of('feed').cause).toBe('response-too-large');
});
