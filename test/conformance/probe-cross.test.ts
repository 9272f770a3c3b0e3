import { afterAll, beforeAll, expect, test } from 'vitest';
import { asText } from '../support/messages.ts';
import { Site } from '../support/site.ts';
import { sendJson, startUpstream } from '../support/upstream.ts';

// The tenants' names are numbers, as some rows' ids are.
const ROWS = [
  { id: 42, org: '7', title: 'first' },
  { id: 7, org: '42', title: 'second' },
];
const owner = { get: '/row/{id}', at: '/org' };
const rowOf = ({ id }) => ROWS.find((row) => String(row.id) === String(id));
const unlabelled = (asked) => rowOf(asked) && { id: rowOf(asked).id, title: rowOf(asked).title };
const ownRows = ({ as }) => ROWS.filter(({ org }) => org === as);

/** Each tool's rule, its payload, and what the probe should say of it. */
const TOOLS = {
  list: [{}, ownRows, 'narrowed'],
  everyone: [{ accepts: [], each: { row: '/*', at: '/org', else: 'drop' } }, () => ROWS, 'fenced'],
  refused: [{ watch: [{ key: 'org', in: 'arguments' }], each: { row: '/*', at: '/org' } }, () => ROWS, 'leaks'],
  echo: [{}, ({ as }) => ({ org: as, sums: [{ job: 'api', total: 5 }] }), 'blind'],
  row: [{ id: true }, rowOf, 'fenced'],
  row_in_shadow: [{ id: true, shadow: true }, rowOf, 'leaks'],
  owned: [{ id: true, owner }, unlabelled, 'fenced'],
  open: [{ id: true }, unlabelled, 'leaks'],
  own_numbers: [{ id: true }, ({ id, as }) => ({ id, org: as }), 'narrowed'],
  hidden: [{ id: true }, (asked) => ownRows(asked).find((row) => row === rowOf(asked)), 'narrowed'],
  empty: [{ id: true }, () => ({ total: 0, items: [] }), 'blind'],
  never: [{ id: true }, () => undefined, 'not-called'],
  unlike: [
    { watch: [{ key: 'dir', like: '/data/{name}' }], shadow: true },
    ({ as }) => ({ org: as, dir: '/x' }),
    'leaks',
  ],
  change: [{ id: true, needs: 'write', owner }, rowOf, undefined],
};

let upstream;
let site;
let crossed;

function answer({ url, headers, body }, response) {
  const as = JSON.parse(headers['x-stream-slice'])[0];
  const { id, method, params } = JSON.parse(body || '{}');
  const reply = (result) => sendJson(response, { jsonrpc: '2.0', id, result });
  const listed = Object.entries(TOOLS).map(([name, [rule]]) => ({
    name,
    inputSchema: { required: rule.id ? ['id'] : [] },
  }));
  if (method === 'initialize') return reply({ protocolVersion: '2025-11-25' });
  if (method === 'tools/list') return reply({ tools: listed });
  if (url === '/mcp' && !params?.name) return response.writeHead(202).end();
  const [, name, inPath] = params ? [0, params.name, params.arguments.id] : url.split('/');
  const payload = TOOLS[name][1]({ id: inPath, as });
  if (params) return reply(payload ? asText(payload) : { ...asText('no such row'), isError: true });
  sendJson(response, payload ?? {}, payload ? 200 : 404);
}

async function probe(...flags) {
  const { stdout, status } = await site.run('probe', '--stream', '7', '--stream', '42', ...flags, '--json');
  const { results } = JSON.parse(stdout);
  return { status, results, of: (tool) => results.filter((result) => result.tool === tool) };
}

beforeAll(async () => {
  upstream = await startUpstream(answer);
  const tools = Object.entries(TOOLS).map(([name, [{ id, ...rule }]]) => [
    name,
    { classes: ['cost'], routes: [`GET /${name}${id ? '/:id' : ''}`], ...rule },
  ]);
  site = new Site({
    settings: { upstream: { url: upstream.url } },
    policy: { watch: ['org'], tools: Object.fromEntries(tools) },
  });
  crossed = await probe('--cross');
});
afterAll(() => Promise.all([site.close(), upstream.close()]));

test.each(Object.entries(TOOLS).filter(([, [, , verdict]]) => verdict))(
  '%s, over MCP and on its route',
  (tool, [, , verdict]) => {
    expect(crossed.of(tool).map((result) => result.verdict)).toEqual([verdict, verdict]);
  },
);

test('says which call gave away a row that names nobody, and what cures it', async () => {
  expect(crossed.of('open')[0].shared).toContainEqual({ as: '42', owner: '7', arguments: '{"id":42}' });
  const { stdout, status } = await site.run(
    'probe',
    '--stream',
    '7',
    '--stream',
    '42',
    '--cross',
    '--tool',
    'list',
    '--tool',
    'open',
  );
  expect([status, stdout]).toEqual([
    1,
    expect.stringContaining('42 got the row that 7 gets for {"id":42}: add "owner" or "each"'),
  ]);
});

test.each([
  [['row'], /found no id: no tool that was called gave a row with "id"/],
  [['refused', 'row'], /takes no id from an answer that .* holds another stream's rows/],
  [['list', 'never'], /each id that --cross tried failed for its own stream, the last with: .*404/],
])('with only %j, it says why it had no id to try', async (tools, why) => {
  const flags = ['--stream', '7', '--stream', '42', '--cross', ...tools.flatMap((tool) => ['--tool', tool])];
  expect((await site.run('probe', ...flags)).stdout).toMatch(why);
});

test('never advises watching an id, and calls no tool that writes', () => {
  expect(crossed.results.flatMap(({ add }) => add.watch)).toEqual([]);
  expect(upstream.received.filter(({ url, body }) => /change/.test(url + body))).toEqual([]);
});

test('without --cross it borrows no id, and a given one that is refused counts as fenced', async () => {
  site.write('probe.yaml', { row: { id: 42 }, owned: { id: 42 } });
  const { of } = await probe('--arguments', 'probe.yaml');
  expect(['open', 'row', 'owned'].map((tool) => of(tool)[0].verdict)).toEqual(['not-called', 'fenced', 'fenced']);
});
