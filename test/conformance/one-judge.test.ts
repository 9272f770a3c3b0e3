// One table of cases runs through every command that judges a call, and each must give the same cause.
import { beforeAll, describe, expect, test } from 'vitest';
import { asText, event, refOf, startEvents, useGateway } from '../support/rig.ts';
import { rowfence } from '../support/site.ts';
import { sendJson } from '../support/upstream.ts';
import { startConsole } from '../tools/console/harness.ts';

const BY_PATH = { get: '/rows/{id}', at: '/org' };
const BY_TOOL = { tool: 'row_get', arguments: { id: '{id}' }, at: '/org' };
const OWNERS = { own: { org: '{stream}api' }, other: { org: 'beta' } };
const ROWS = { row: '/*', at: '/org' };
const DROP = { accepts: [], each: { ...ROWS, else: 'drop' } };
const FOLDER = { watch: [{ key: 'path', like: '/data/{+name}/*' }] };

/**
 * Each case is a tool of its own. The caller holds the branch `acmeCo/`, and `{stream}` stands for the branch that a
 * call is made as. `over` limits a case to one protocol, and `scope` to the commands that take a token's classes.
 */
const CASES = {
  own_rows: { answer: [{ stream: '{stream}api' }] },
  foreign_row: { answer: [{ stream: '{stream}api' }, { stream: 'beta' }], cause: 'boundary-violation' },
  foreign_member: { rule: { watch_names: ['by'] }, answer: { by: { beta: 1 } }, cause: 'boundary-violation' },
  ignored: { rule: { ignore: [{ path: '/slug', reason: 'a page' }] }, answer: { slug: 'help' } },
  waived: { rule: { watch: [{ key: 'k', unless: { by: 'day' } }] }, given: { by: 'day' }, answer: { k: 'monday' } },
  not_waived: {
    rule: { watch: [{ key: 'k', unless: { by: 'day' } }] },
    answer: { k: 'x' },
    cause: 'boundary-violation',
  },
  foreign_argument: { given: { slug: 'beta' }, cause: 'argument-outside-slice' },
  unnamed: { rule: { rows: 'arguments' }, cause: 'no-stream-named' },
  unlisted_value: { rule: { arguments: { kind: 'pods' } }, given: { kind: 'keys' }, cause: 'argument-not-allowed' },
  unsendable: { rule: { slice: { format: 'single' } }, cause: 'slice-not-sendable' },
  other_class: { rule: { classes: ['cost'] }, scope: 'stream-state', cause: 'missing-class' },
  forbidden: { status: 403, cause: 'not-found' },
  gone: { rule: { not_found: [{ status: 410 }] }, status: 410, cause: 'not-found' },
  gone_unlisted: { status: 410, over: 'route', cause: 'not-found' },
  redirected: { status: 302, cause: 'response-opaque' },
  unauthorized: { status: 401, cause: 'upstream-error' },
  cut_off: { raw: '{"rows":[', cause: 'response-unreadable' },
  as_event: { sse: true, answer: [{ stream: '{stream}api' }] },
  foreign_event: { sse: true, answer: [{ stream: 'beta' }], cause: 'boundary-violation' },
  foreign_notice: { sse: true, notice: { stream: 'beta' }, answer: {}, cause: 'boundary-violation' },
  accepted: { rule: { accepts: ['q*'] }, given: { query: 'a' } },
  not_accepted: { rule: { accepts: ['q*'] }, given: { sudo: 'beta' }, cause: 'argument-not-accepted' },
  own_row: { rule: { owner: BY_PATH }, given: { id: 'own' } },
  others_row: { rule: { owner: BY_PATH }, given: { id: 'other' }, cause: 'owner-not-held' },
  missing_row: { rule: { owner: BY_PATH }, given: { id: 'none' }, cause: 'owner-not-held' },
  own_by_tool: { rule: { owner: BY_TOOL }, given: { id: 'own' } },
  others_by_tool: { rule: { owner: BY_TOOL }, given: { id: 'other' }, cause: 'owner-not-held' },
  unread_id: {
    rule: { rows: 'arguments', owner: { ...BY_PATH, optional: true } },
    given: { ID: 'own' },
    cause: 'no-stream-named',
  },
  each_own: { rule: { each: ROWS }, answer: [{ org: '{stream}api' }] },
  each_foreign: { rule: { each: ROWS }, answer: [{ org: 'beta' }], cause: 'foreign-row' },
  each_nameless: { rule: { each: ROWS }, answer: [{}], cause: 'foreign-row' },
  each_misshapen: { rule: { each: ROWS }, answer: 7, cause: 'rows-not-found' },
  dropped: { rule: DROP, answer: [{ org: 'beta', slug: 'beta' }, { org: '{stream}api' }] },
  dropped_event: { rule: DROP, sse: true, answer: [{ org: 'beta', slug: 'beta' }] },
  left_after_drop: { rule: DROP, answer: [{ org: '{stream}api', slug: 'beta' }], cause: 'boundary-violation' },
  like_own: { rule: FOLDER, answer: { path: '/data/{stream}api/a b' } },
  unlike_argument: { rule: FOLDER, given: { path: '/data/{stream}api/../x' }, cause: 'value-not-like' },
  unlike_answer: { rule: FOLDER, answer: { path: 'elsewhere' }, cause: 'boundary-violation' },
  ignored_whole: {
    rule: { ignore: [{ path: '/log', reason: 'a line', whole: true }] },
    answer: { log: ['{"slug":"beta"}'] },
  },
  no_integer: { rule: { inject: { argument: 'org', as: 'integer' } }, cause: 'filter-not-sendable' },
  branch_in_filter: {
    rule: { inject: { argument: 'filter', with: 'org IN {names}' }, routes: [] },
    over: 'mcp',
    cause: 'filter-not-sendable',
  },
  promql: { rule: { inject: { argument: 'query', promql: 'tenant' } }, given: { query: 'sum(up)' } },
  foreign_link: { over: 'mcp', link: 'doc://beta', cause: 'foreign-resource' },
  many_members: { answer: Object.fromEntries(Array.from({ length: 5000 }, (_, at) => [`m${at}`, at])) },
};

const as = (value, branch = 'acmeCo/') => JSON.parse(JSON.stringify(value ?? {}).replaceAll('{stream}', branch));
const each = (change) => Object.fromEntries(Object.entries(CASES).map(([name, one]) => [name, change(one, name)]));
const tools = each(({ rule }, name) => ({ classes: ['stream-state'], routes: [`GET /${name}`], ...rule }));
const rig = useGateway({
  policy: { tools, resources: { 'doc://{slug}': { classes: ['stream-state'] } } },
  bindings: [{ subject: 'acme', streams: ['acmeCo/'] }],
});

function upstream({ url, headers, body }, response) {
  const { id, method, params } = JSON.parse(body || '{}');
  const reply = (result, status) => sendJson(response, { jsonrpc: '2.0', id, result }, status);
  if (method === 'initialize') return reply({ protocolVersion: '2025-11-25' });
  if (method === 'tools/list') return reply({ tools: Object.keys(CASES).map((name) => ({ name })) });
  if (url === '/mcp' && method !== 'tools/call') return response.writeHead(202).end();
  const name = params?.name ?? url.split(/[/?]/)[1];
  const [branch] = JSON.parse(headers['x-stream-slice']);
  if (name === 'row_get') return reply(asText(as(OWNERS[params.arguments.id], branch)));
  if (name === 'rows') return sendJson(response, as(OWNERS[url.slice(6)], branch), OWNERS[url.slice(6)] ? 200 : 404);
  const { answer, status, raw, sse, notice, link } = CASES[name];
  if (link) return reply({ content: [{ type: 'resource_link', uri: link }] });
  const payload = as(answer, branch);
  const events = [
    notice && { method: 'notifications/message', params: notice },
    params ? { id, result: asText(payload) } : payload,
  ];
  if (sse) return startEvents(response).end(events.flatMap((one) => (one ? event(one) : [])).join(''));
  if (raw || !params) return sendJson(response, raw ?? payload, status);
  return reply(name === 'many_members' ? { ...payload, content: [] } : asText(payload), status);
}

let tryPage;
beforeAll(async () => {
  tryPage = await startConsole(rig.site);
});

const causeIn = (text) => {
  const ref = refOf(text) ?? refOf(text, 'upstream-error');
  return ref && rig.site.ledgerRow(ref).cause;
};
const oneByOne = (judge) => async (cases) => {
  const causes = [];
  for (const [name, one] of cases) causes.push(await judge(name, as(one.given), one));
  return causes;
};
const allAtOnce = (judge) => (cases) => Promise.all(cases.map(([name, one]) => judge(name, as(one.given), one)));
const claims = ({ scope }) => ({ claims: scope && { scope } });
const overMcp = ({ over }) => over !== 'route';
const onRoute = ({ over }) => over !== 'mcp';
const asOperator = ({ scope }) => !scope;
const payloadOnly = ({ status, raw, notice, link }) => !status && !raw && !notice && !link;

async function probe(cases, via) {
  rig.site.write('probe.json', JSON.stringify(each(({ given = {} }) => given)));
  const flags = ['--stream', 'acmeCo/', '--stream', 'otherCo/', '--arguments', 'probe.json', '--json'];
  const { results } = JSON.parse((await rig.site.run('probe', ...flags)).stdout);
  return cases.map(([name]) => results.find((result) => result.tool === name && result.via === via(name)).cause);
}

const tryCall = (route) =>
  oneByOne(async (tool, given) => {
    const { json } = await tryPage.call({
      scope: 'acmeCo/',
      tool,
      route: route(tool),
      arguments: JSON.stringify(given),
    });
    expect(json.verdict === 'passed').toBe(json.finding === undefined);
    return json.finding?.cause;
  });

/** Each command, with the cases that it can be given, and how it gives their causes. */
const COMMANDS = {
  'serve, on a route': [
    onRoute,
    oneByOne(async (name, given, one) =>
      causeIn((await rig.get(`/${name}?${new URLSearchParams(given)}`, claims(one))).text),
    ),
  ],
  'serve, over MCP': [
    overMcp,
    oneByOne(async (name, given, one) => causeIn((await rig.call(name, given, claims(one))).text)),
  ],
  stdio: [
    (one) => overMcp(one) && asOperator(one),
    async (cases) => {
      const input = cases
        .map(([name, { given }], id) => ({
          jsonrpc: '2.0',
          id,
          method: 'tools/call',
          params: { name, arguments: as(given) },
        }))
        .map((message) => JSON.stringify(message));
      const { stdout } = await rowfence(['stdio', '--scope', 'acmeCo/'], {
        cwd: rig.site.dir,
        input: input.join('\n'),
      });
      const lines = stdout.trimEnd().split('\n');
      return cases.map((_, id) => causeIn(lines.find((line) => JSON.parse(line).id === id)));
    },
  ],
  explain: [
    (one) => payloadOnly(one) && !one.answer,
    allAtOnce(async (name, given, { scope = 'stream-state' }) => {
      const flags = ['--subject', 'acme', '--scope', scope, '--tool', name, '--arguments', JSON.stringify(given)];
      return JSON.parse((await rig.site.run('explain', ...flags, '--json')).stdout).cause;
    }),
  ],
  'policy test': [
    payloadOnly,
    async (cases) => {
      const written = cases.map(([name, { given, answer, scope = 'stream-state' }]) => {
        return {
          name,
          tool: name,
          scope,
          streams: ['acmeCo/'],
          arguments: as(given),
          response: as(answer),
          lookups: as({ '/rows/own': OWNERS.own, '/rows/other': OWNERS.other, row_get: OWNERS[given?.id] }),
          expect: 'allow',
        };
      });
      rig.site.write('cases.json', JSON.stringify(written));
      const { stdout } = await rig.site.run('policy', 'test', 'policy.yaml', 'cases.json', '--json');
      return JSON.parse(stdout).cases.map(({ got }) => got.cause);
    },
  ],
  'probe, on a route': [(one) => onRoute(one) && asOperator(one), (cases) => probe(cases, (name) => `GET /${name}`)],
  'probe, over MCP': [(one) => overMcp(one) && asOperator(one), (cases) => probe(cases, () => 'mcp')],
  'the console, on a route': [(one) => onRoute(one) && asOperator(one), tryCall((name) => `GET /${name}`)],
  'the console, over MCP': [(one) => overMcp(one) && asOperator(one), tryCall(() => undefined)],
};

describe.each(Object.entries(COMMANDS))('%s', (_command, [takes, judge]) => {
  test('gives each case its cause', async () => {
    rig.upstream.answer = upstream;
    const cases = Object.entries(CASES).filter(([, one]) => takes(one));
    const causes = await judge(cases);
    expect(cases.length).toBeGreaterThan(4);
    expect(cases.map(([name], at) => [name, causes[at]])).toEqual(cases.map(([name, { cause }]) => [name, cause]));
  });
});
