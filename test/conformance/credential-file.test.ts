import { mkdirSync, renameSync, rmSync, symlinkSync } from 'node:fs';
import { beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { refOf, useGateway } from '../support/rig.ts';
import { rowfence } from '../support/site.ts';
import { sendJson } from '../support/upstream.ts';
import { until } from '../support/waiting.ts';
import { startConsole } from '../tools/console/harness.ts';

const classes = ['stream-state'];
const credential = { file: 'secrets/{name}' };
const rig = useGateway({
  settings: { upstream: { headers: { authorization: 'Bearer shared', 'x-version': '2' }, credential } },
  policy: {
    tools: {
      rows: { classes, routes: ['GET /rows'] },
      edit: { classes, needs: 'write', owner: { get: '/rows/{id}', at: '/slug' }, routes: ['PATCH /rows/:id'] },
      purge: { classes, needs: 'write', owner: { tool: 'row', arguments: { id: '{id}' }, at: '/slug' } },
    },
    passthrough: [{ route: 'GET /open', access: 'public' }],
  },
  bindings: Object.entries({
    acme: ['alpha=write'],
    reader: ['alpha'],
    other: ['beta'],
    both: ['alpha=write', 'beta'],
    team: ['team/'],
    root: ['*=write'],
    late: ['late'],
    mounted: ['mounted'],
    sidelong: ['..data/mounted'],
    lines: ['lines'],
    blank: ['blank'],
  }).map(([subject, streams]) => ({ subject, streams })),
});

const SECRETS = {
  alpha: 'hunter2-alpha\n',
  beta: '\ufeffhunter2-beta\r\n',
  'team/prod': 'hunter2-prod',
  lines: 'hunter2\nmore',
  blank: '\n',
};
const sent = () => rig.upstream.received.map(({ headers }) => headers.authorization);

/** A server that keeps tenants apart by the key alone, over MCP and plain HTTP. */
function answer({ url, headers, body }, response) {
  const row = { slug: headers.authorization?.split('-')[1] };
  if (url !== '/mcp') return sendJson(response, row);
  const { id, method } = JSON.parse(body || '{}');
  if (id === undefined) return response.writeHead(202).end();
  const result = {
    initialize: { protocolVersion: '2025-11-25' },
    'tools/list': { tools: [{ name: 'rows', annotations: { readOnlyHint: true } }] },
    'tools/call': { content: [{ type: 'text', text: JSON.stringify(row) }] },
  }[method];
  const outcome = result ? { result } : { error: { code: -32601, message: 'none' } };
  sendJson(response, { jsonrpc: '2.0', id, ...outcome }, 200, { 'mcp-session-id': 's' });
}

beforeAll(() => {
  for (const [name, content] of Object.entries(SECRETS)) rig.site.write(`secrets/${name}`, content);
});
beforeEach(() => {
  rig.upstream.answer = answer;
});

test("each call carries its own stream's secret, and the other fixed headers", async () => {
  await rig.get('/rows');
  await rig.call('rows', {}, { as: 'other' });
  await rig.get('/rows', { as: 'both', headers: { 'x-scope-stream': 'beta' } });
  await rig.get('/rows', { as: 'team', headers: { 'x-scope-stream': 'team/prod' } });
  expect(sent()).toEqual(['alpha', 'beta', 'beta', 'prod'].map((name) => `Bearer hunter2-${name}`));
  expect(rig.last.headers['x-version']).toBe('2');
});

test('a look-up carries it too, and a public route carries none', async () => {
  expect((await rig.send('PATCH', '/rows/1', { body: {} })).status).toBe(200);
  expect((await rig.get('/open')).status).toBe(200);
  expect(sent()).toEqual(['Bearer hunter2-alpha', 'Bearer hunter2-alpha', undefined]);
});

test('a caller who may only read a stream cannot write with its secret', async () => {
  for (const options of [{ as: 'reader' }, { as: 'both', headers: { 'x-scope-stream': 'beta' } }]) {
    expect(await rig.refusal(() => rig.send('PATCH', '/rows/1', { ...options, body: {} }))).toBe('empty-slice');
  }
});

test.each([
  ['both', 'credential-ambiguous'],
  ['team', 'credential-ambiguous'],
  ['root', 'credential-ambiguous'],
  ['late', 'credential-missing'],
  ['blank', 'credential-missing'],
  ['lines', 'credential-unusable'],
])('%s is denied as %s, and nothing stands in', async (as, cause) => {
  expect(await rig.refusal(() => rig.get('/rows', { as }))).toBe(cause);
  expect(await rig.refusal(() => rig.call('rows', {}, { as }))).toBe(cause);
});

test('a file that is added, and then removed, counts without a restart', async () => {
  const status = async () => (await rig.get('/rows', { as: 'late' })).status;
  const { text } = await rig.get('/rows', { as: 'late' });
  expect(await rig.site.ok('why', refOf(text))).toContain('secrets/late does not exist');
  rig.site.write('secrets/late', 'hunter2-late');
  await until(async () => (await status()) === 200, 200);
  rmSync(rig.site.path('secrets/late'));
  await until(async () => (await status()) === 403, 200);
});

test('a Kubernetes volume is followed through its swap, by its own names only', async () => {
  const at = (name) => rig.site.path('secrets', name);
  symlinkSync('..data/mounted', at('mounted'));
  for (const version of ['1', '2']) {
    mkdirSync(at(`..${version}`));
    rig.site.write(`secrets/..${version}/mounted`, `hunter2-mounted-${version}`);
    symlinkSync(`..${version}`, at('..next'));
    renameSync(at('..next'), at('..data'));
    await until(
      async () => (await rig.get('/rows', { as: 'mounted' })) && sent().at(-1)?.endsWith(`mounted-${version}`),
      200,
    );
  }
  expect(await rig.refusal(() => rig.get('/rows', { as: 'sidelong' }))).toBe('credential-missing');
});

test('a request that was denied its secret leaves its id free', async () => {
  const { headers } = await rig.rpc('initialize', {}, { as: 'both', headers: { 'x-scope-stream': 'beta' } });
  const session = { 'mcp-session-id': headers['mcp-session-id'] };
  expect(await rig.refusal(() => rig.call('rows', {}, { as: 'both', headers: session }))).toBe('credential-ambiguous');
  const again = await rig.rpc('tools/list', {}, { as: 'both', headers: { ...session, 'x-scope-stream': 'beta' } });
  expect(again.json().result.tools).toHaveLength(1);
  expect(JSON.parse(rig.last.body).id).toBe(1);
});

test('a session stays with the stream whose secret began it, since a server may go on using that', async () => {
  const begin = async (options) => ({
    'mcp-session-id': (await rig.rpc('initialize', {}, options)).headers['mcp-session-id'],
  });
  await rig.apply([{ subject: 'mover', streams: ['alpha'] }]);
  const moved = { as: 'mover', headers: await begin({ as: 'mover' }) };
  await rig.apply([{ subject: 'mover', streams: ['beta'] }]);
  const ofBeta = await begin({ as: 'both', headers: { 'x-scope-stream': 'beta' } });
  const ofAlpha = await begin({ as: 'both', headers: { 'x-scope-stream': 'alpha' } });
  const asAlpha = (session) => ({ as: 'both', headers: { ...session, 'x-scope-stream': 'alpha' } });

  rig.upstream.received.length = 0;
  expect((await rig.call('rows', {}, moved)).status).toBe(404);
  expect((await rig.call('purge', { id: 1 }, asAlpha(ofBeta))).status).toBe(404);
  expect(sent()).toEqual([]);
  expect((await rig.call('purge', { id: 1 }, asAlpha(ofAlpha))).headers).toMatchObject(ofAlpha);
  expect(rig.upstream.received.map(({ headers }) => headers['mcp-session-id'])).toEqual(['s', 's']);
});

describe("the operator's commands", () => {
  const explain = (subject, tool) =>
    rig.site.run('explain', '--subject', subject, '--scope', 'stream-state', '--tool', tool, '--arguments', '{"id":1}');
  const expectOnly = (name, shown) => {
    expect(new Set(sent())).toEqual(new Set([`Bearer hunter2-${name}`]));
    expect(JSON.stringify(shown)).not.toContain('hunter2');
  };

  test('explain judges the file, and makes look-ups with it', async () => {
    const runs = await Promise.all([
      explain('acme', 'edit'),
      explain('acme', 'purge'),
      explain('blank', 'rows'),
      explain('lines', 'rows'),
    ]);
    expect(runs.map(({ stdout }) => stdout.split('\n')[0])).toEqual([
      'allow',
      'allow',
      'deny: credential-missing',
      'deny: credential-unusable',
    ]);
    expectOnly('alpha', runs);
  });

  test('probe calls as each stream, and hides a secret that an error quotes', async () => {
    const probe = () => rig.site.run('probe', '--stream', 'alpha', '--stream', 'beta', '--json');
    expect(JSON.parse((await probe()).stdout).results).toMatchObject([
      { via: 'mcp', verdict: 'narrowed' },
      { verdict: 'narrowed' },
    ]);
    rig.upstream.answer = ({ headers }, response) => sendJson(response, { bad: headers.authorization }, 400);
    const { stdout } = await probe();
    expect(stdout).toContain('Bearer [secret]');
    expect(stdout).not.toContain('hunter2');
  });

  test('scaffold needs a stream', async () => {
    expect(await rig.site.run('policy', 'scaffold')).toMatchObject({
      status: 2,
      stderr: expect.stringContaining('--stream'),
    });
    const draft = await rig.site.ok('policy', 'scaffold', '--stream', 'beta');
    expect(draft).toContain('rows:');
    expectOnly('beta', draft);
  });

  test('stdio needs a stream', async () => {
    const input = JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name: 'rows' } });
    const stdio = async (...flags) =>
      JSON.parse((await rowfence(['stdio', ...flags], { cwd: rig.site.dir, input })).stdout);
    expect(await stdio()).toMatchObject({ error: { code: -31403 } });
    const response = await stdio('--stream', 'beta');
    expect(response.result.content[0].text).toBe('{"slug":"beta"}');
    expectOnly('beta', response);
  });

  test('the console calls as the stream that is selected', async () => {
    const running = await startConsole(rig.site);
    const results = [];
    for (const asked of [{ scope: 'alpha' }, { scope: 'alpha', route: 'GET /rows' }, {}]) {
      results.push((await running.call({ tool: 'rows', ...asked })).json);
    }
    expect(results).toMatchObject([
      { verdict: 'passed' },
      { verdict: 'passed' },
      { verdict: 'denied', finding: { cause: 'credential-ambiguous' } },
    ]);
    expectOnly('alpha', results);
  });
});

test('each server has its own secrets, and a forwarded header neither replaces one nor brings it back', async () => {
  rig.site.write('keys/alpha.txt', 'hunter2-key');
  const { url } = rig.upstream;
  rig.site.writeSettings({
    ...{ resource: 'https://tools.example.com', policy: undefined, upstream: undefined },
    issuers: [{ ...rig.issuer.entry, audience: 'both' }],
    forward_headers: ['x-api-key', 'x_api_key'],
    servers: [
      { path: '/one', policy: 'policy.yaml', upstream: { url, credential } },
      {
        path: '/two',
        policy: 'policy.yaml',
        upstream: { url, credential: { file: 'keys/{name}.txt', header: 'X-Api-Key', template: '{secret}' } },
      },
    ],
  });
  const options = { gateway: await rig.site.serve(), claims: { aud: 'both' } };
  await rig.get('/one/rows', options);
  rig.upstream.answer = ({ headers }, response) =>
    sendJson(response, {}, 200, { 'x-api-key': `${headers['x-api-key']}` });
  for (const path of ['/two/rows', '/two/open']) {
    const { status, headers } = await rig.get(path, {
      ...options,
      headers: { 'x-api-key': 'mine', x_api_key: 'mine' },
    });
    expect([status, headers['x-api-key']]).toEqual([200, undefined]);
  }
  expect(
    rig.upstream.received.map(({ headers }) => [headers.authorization, headers['x-api-key'], headers.x_api_key]),
  ).toEqual([
    ['Bearer hunter2-alpha', undefined, undefined],
    [undefined, 'hunter2-key', undefined],
    [undefined, undefined, undefined],
  ]);
});

test('no secret is in the log, the ledger or the metrics', async () => {
  await rig.causeOf(rig.get('/rows', { as: 'lines' }));
  const { log, events } = rig.gateway;
  expect(JSON.stringify([log, events, rig.site.ledgerText(), [...(await rig.gateway.metrics())]])).not.toContain(
    'hunter2',
  );
});
