import { describe, expect, test, vi } from 'vitest';
import { allowed, refused, stopped, useFitting, WAYS } from '../support/fitting.ts';

const SLOW_FLOOR_MS = 250;
const reason = 'a login session';

const tools = {
  plain: {},
  both: { watch: ['project'] },
  answers: { watch: [{ key: 'name', in: 'response' }] },
  asks: { watch: [{ key: 'session', in: 'arguments' }] },
  grouped: { watch: [{ key: 'bucket', unless: { group_by: ['model', 'day'], flat: true } }] },
  by_id: { watch: ['id', 'type'] },
  totals: { watch_names: ['totals'] },
  logins: {
    ignore: [
      { path: '/logins/*/session', reason },
      { path: '/raw/a~1b/session', reason },
    ],
  },
  trial: { shadow: true },
  trial_twin: { shadow: true, routes: ['GET /twin/:a'] },
  enforced_twin: { routes: ['GET /:b/pair'] },
  slow: { floor_ms: SLOW_FLOOR_MS },
};
const fitting = useFitting({ tools }, { one: ['alpha'] });

describe.each(WAYS)('over %s', (way) => {
  const asking = (tool, given) => fitting.call(way, tool, given);
  const answering = (tool, payload, given = {}) => fitting.call(way, tool, given, { payload });

  test("a tool's watch adds a key on both sides, for that tool only", async () => {
    await refused(answering('both', { project: 'beta' }));
    await refused(answering('both', { slug: 'beta' }));
    await stopped(asking('both', { project: 'beta' }), 'argument-outside-slice');
    await allowed(answering('plain', { project: 'beta' }, { project: 'beta' }));
  });

  test('"in: response" leaves the arguments alone', async () => {
    await allowed(asking('answers', { name: 'weekly report' }));
    await refused(answering('answers', { name: 'beta' }));
  });

  test('"in: arguments" leaves the answer alone, even for a policy-wide key', async () => {
    await allowed(answering('asks', { session: 's-1' }));
    await stopped(asking('asks', { session: 'beta' }), 'argument-outside-slice');
  });

  test('"unless" lifts a watch only in a call that meets all of it', async () => {
    const payload = { bucket: 'small' };
    await allowed(answering('grouped', payload, { group_by: 'model', flat: true }));
    await refused(answering('grouped', payload, { group_by: 'model' }));
    await refused(answering('grouped', payload, { group_by: 'stream', flat: true }));
    await refused(answering('grouped', { slug: 'beta' }, { group_by: 'model', flat: true }));
  });

  test("watching a key that MCP uses too checks only the payload's", async () => {
    await allowed(answering('by_id', { id: 'alpha', type: 'alpha' }));
    await refused(answering('by_id', { id: 'beta' }));
    await refused(answering('by_id', { type: 'beta' }));
  });

  test('watch_names reads member names as streams', async () => {
    await allowed(answering('totals', { totals: { alpha: { cents: 1 } }, other: { beta: 1 } }));
    await refused(answering('totals', { days: [{ totals: { alpha: 1, beta: 2 } }] }));
    await allowed(asking('totals', { totals: { alpha: 1 } }));
    await stopped(asking('totals', { Totals: { beta: 1 } }), 'argument-outside-slice');
  });

  describe('ignore', () => {
    test('exempts its path, with "*" for one step, through embedded JSON', async () => {
      await allowed(answering('logins', { logins: [{ session: 's-1' }, { session: 's-2' }] }));
      await allowed(answering('logins', { raw: JSON.stringify({ 'a/b': { session: 's-1' } }) }));
    });

    test.each([
      { session: 'beta' },
      { logins: { session: 'beta' } },
      { logins: [[{ session: 'beta' }]] },
      { old: { logins: [{ session: 'beta' }] } },
      { logins: [{ slug: 'beta' }] },
      { logins: [{ session: { slug: 'beta' } }] },
    ])('does not exempt %j', (payload) => refused(answering('logins', payload)));

    test("exempts neither the arguments nor another tool's answer", async () => {
      const logins = [{ session: 'beta' }];
      await stopped(asking('logins', { logins }), 'argument-outside-slice');
      await refused(answering('plain', { logins }));
    });
  });

  describe('shadow', () => {
    const shadowed = () => fitting.rig.gateway.metric('rowfence_boundary_violations_total{tool="trial",shadow="true"}');

    test('releases a violation, and ledgers and counts it', async () => {
      const slug = `beta-${way}`;
      const before = await shadowed();
      expect((await allowed(answering('trial', { slug }))).text).toContain(slug);
      await vi.waitFor(async () => expect(await shadowed()).toBe(before + 1));
      const listed = await fitting.rig.site.ok('ledger', 'list', '--json');
      expect(JSON.parse(listed).filter((row) => row.detail.slug === slug)).toMatchObject([
        { cause: 'boundary-violation', tool: 'trial', shadow: true },
      ]);
    });

    test('still denies an argument, and an answer that cannot be read', async () => {
      await stopped(asking('trial', { slug: 'beta' }), 'argument-outside-slice');
      expect((await answering('trial', '{"slug":')).cause).toBe('response-unreadable');
    });
  });

  test("floor_ms holds back the tool's denials, before the upstream and after it", async () => {
    for (const deny of [() => asking('slow', { slug: 'beta' }), () => answering('slow', { slug: 'beta' })]) {
      const start = performance.now();
      expect((await deny()).ref).toBeDefined();
      expect(performance.now() - start).toBeGreaterThanOrEqual(SLOW_FLOOR_MS);
    }
  });
});

test('watch_names reads a bracketed query parameter', async () => {
  await allowed(fitting.send('GET', '/totals?totals[alpha]=1'));
  await stopped(fitting.send('GET', '/totals?totals[Alpha]=1'), 'argument-outside-slice');
});

test('shadow does not release an answer that a second matching tool enforces', async () => {
  const answer = '{"slug":"beta"}';
  await allowed(fitting.send('GET', '/twin/alone', { answer }));
  await refused(fitting.send('GET', '/twin/pair', { answer }));
});
