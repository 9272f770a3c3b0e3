import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { useGateway } from '../support/rig.ts';

const VECTORS = JSON.parse(readFileSync(new URL('../../fixtures/grant-graph.json', import.meta.url), 'utf8'));
const ME = '/.well-known/rowfence/me';

const rig = useGateway({
  policy: {
    tools: Object.fromEntries(
      ['read', 'write', 'admin'].map((needs) => [
        needs,
        { classes: ['stream-state'], needs, rows: 'upstream', routes: [`GET /${needs}`] },
      ]),
    ),
  },
  bindings: [],
});

let applied;
/** Makes the store hold this binding for `acme`, and these role grants. */
async function hold(binding, roles) {
  const rows = Object.entries(roles).map(([subject, streams]) => ({ kind: 'role-grant', subject, streams }));
  const text = JSON.stringify([{ subject: 'acme', streams: binding }, ...rows]);
  if (text === applied) return;
  rig.site.write('rows.yaml', text);
  await rig.site.ok('identity', 'apply', 'rows.yaml', '--actor', 'test', '--prune');
  applied = text;
}
const prefix = (value, options) => ({ ...options, headers: { 'x-scope-prefix': value } });
const readable = async (options) => (await rig.get(ME, options)).json().slice.read;

test.each(VECTORS)('$name', async ({ binding, roles, scopes, slice }) => {
  await hold(binding, roles);
  const [first, second] = scopes;
  const ways = second
    ? [prefix(second, { claims: { scope_prefix: first } })]
    : first
      ? [prefix(first), { headers: { 'x-estuary-scope-prefix': first } }, { claims: { scope_prefix: first } }]
      : [{}];
  for (const way of ways) {
    expect((await rig.get(ME, way)).json().slice).toEqual(slice);
    for (const [needs, names] of Object.entries(slice)) {
      if (needs !== 'read' && names.length === 0) {
        expect(await rig.refusal(() => rig.get(`/${needs}`, way))).toBe('empty-slice');
      } else {
        await rig.get(`/${needs}`, way);
        expect(JSON.parse(rig.last.headers['x-stream-slice'])).toEqual(names);
      }
    }
  }
});

describe('for one who administers two branches', () => {
  const usual = () => hold(['acmeCo/=admin', 'betaCo/=admin', 'zürich/'], { 'acmeCo/': ['charlieCo/'] });

  test('the arguments, the lists and the answer are all held to the scope', async () => {
    await usual();
    const scoped = prefix('charlieCo/');
    expect(await rig.refusal(() => rig.call('read', { slug: 'betaCo/x' }, scoped))).toBe('argument-outside-slice');
    rig.results({ tools: [{ name: 'read' }, { name: 'write' }] });
    expect((await rig.rpc('tools/list', {}, scoped)).json().result.tools).toEqual([{ name: 'read' }]);
    rig.answers({ stream: 'betaCo/x' });
    expect((await rig.get('/read')).status).toBe(200);
    expect(await rig.causeOf(rig.get('/read', scoped))).toBe('boundary-violation');
  });

  test('X-Scope-Stream narrows to one stream, within any prefix', async () => {
    await usual();
    const headers = { 'x-scope-stream': 'betaCo/x' };
    expect(await readable({ headers })).toEqual(['betaCo/x']);
    expect(await readable({ headers: { ...headers, 'x-scope-prefix': 'acmeCo/' } })).toEqual([]);
    expect(await readable(prefix(Buffer.from('zürich/').toString('latin1')))).toEqual(['zürich/']);
  });

  test.each([
    ...['', 'acmeCo', '*', '/', 'acmeCo//', 'acmeCo/../', 'acmeCo/,betaCo/', ['acmeCo/', 'acmeCo/']].map(
      (value) => prefix(value).headers,
    ),
    { 'x-estuary-scope-prefix': '' },
    { 'x-scope-prefix': 'acmeCo/', 'x-estuary-scope-prefix': 'betaCo/' },
    ...['', 'acmeCo/', '*', ['a', 'b']].map((value) => ({ 'x-scope-stream': value })),
  ])('%j is a 400, never "unscoped"', async (headers) => {
    expect((await rig.get('/read', { headers })).status).toBe(400);
    expect((await rig.call('read', {}, { headers })).status).toBe(400);
    expect(rig.upstream.received).toEqual([]);
  });

  test.each(['', 'acmeCo', ['acmeCo/'], null])('the claim %j makes the token invalid', async (scope_prefix) => {
    expect((await rig.get('/read', { claims: { scope_prefix } })).status).toBe(401);
  });

  test('"me" gives the classes that the policy knows, and only to a bound caller', async () => {
    await usual();
    expect((await rig.get(ME, { claims: { scope: 'openid cost' } })).json().classes).toEqual(['cost']);
    expect(await rig.refusal(() => rig.get(ME, { as: 'stranger' }))).toBe('unbound');
    expect((await rig.get(ME, { as: null })).status).toBe(401);
  });

  test('a role grant is in force on the next call, and gone once revoked', async () => {
    await usual();
    const role = ['--kind', 'role-grant', '--subject', 'betaCo/', '--actor', 'test'];
    await rig.site.ok('identity', 'enroll', ...role, '--stream', 'deltaCo/');
    expect(await readable(prefix('betaCo/'))).toEqual(['betaCo/', 'deltaCo/']);
    await rig.site.ok('identity', 'revoke', ...role);
    expect(await readable(prefix('betaCo/'))).toEqual(['betaCo/']);
  });

  describe('explain', () => {
    const explain = async (...flags) => {
      await usual();
      return rig.site.run('explain', '--subject', 'acme', '--scope', 'stream-state', ...flags);
    };

    test('prints the decision and the chain of grants', async () => {
      const { status, stdout } = await explain('--tool', 'read', '--scope-prefix', 'acmeCo/');
      expect(status).toBe(0);
      expect(stdout).toMatch(/^allow\n/);
      expect(stdout).toContain('x-stream-slice: ["acmeCo/","charlieCo/"]');
      expect(stdout).toContain('binding gives acmeCo/=admin\n    role grant of acmeCo/ gives charlieCo/=read');
      expect(stdout).not.toContain('betaCo');
    });

    test('exits 1 for a denial, with its cause', async () => {
      const { status, stdout } = await explain('--tool', 'write', '--arguments', '{"slug":"charlieCo/x"}', '--json');
      expect(status).toBe(1);
      expect(JSON.parse(stdout)).toMatchObject({ cause: 'argument-outside-slice', detail: { slug: 'charlieCo/x' } });
    });

    test('exits 2 for arguments that it cannot read', async () => {
      expect(await explain('--tool', 'read', '--arguments', '[1')).toMatchObject({ status: 2, stdout: '' });
    });
  });
});
