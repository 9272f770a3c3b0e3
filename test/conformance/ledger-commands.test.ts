import { rmSync, utimesSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { ADVICE } from '../../gateway/core/denial.ts';
import { newRef } from '../../gateway/store/ledger/ledger.ts';
import { emptyLedger, entry, HOUR, STORES, sharedCluster } from '../store/ledger/stores.ts';

const cluster = sharedCluster();

describe.each(STORES)('commands on a ledger in %s', (kind) => {
  test('why prints the row and the advice, for a ref or a pasted body', async () => {
    const { site, process } = await emptyLedger(kind, cluster);
    const detail = { check: 'aud', expected: 'https://tools.example.com/mcp', got: 'https://other.example.com/' };
    const rejected = entry({ tenant: null, tool: undefined, cause: 'token-invalid', detail });
    const denied = entry({ actor: 'ann' });
    await (await process())(Date.now(), rejected, denied);

    const text = await site.ok('why', rejected.ref);
    expect(text).toMatch(/cause +token-invalid\n +check +aud\n +expected +https:\/\/tools.*\n +got +https:\/\/other/);
    expect(text).toContain(ADVICE['token-invalid']);
    const body = JSON.stringify({ error: { class: 'access-denied', ref: denied.ref } });
    expect(await site.ok('why', body)).toMatch(/actor +ann \(attribution, not proof\)/);
    expect(JSON.parse(await site.ok('why', denied.ref, '--json'))).toMatchObject({
      ref: denied.ref,
      cost: 0,
      advice: ADVICE['missing-class'],
    });
    const unknown = await site.run('why', newRef());
    expect(unknown).toMatchObject({ status: 1, stdout: '', stderr: expect.stringContaining('capped by rate') });
  });

  test("list --server gives one server's rows, whatever the others hold", async () => {
    const { site, process, segments, rewrite } = await emptyLedger(kind, cluster);
    const forged = '","server":"/billing","segment":"';
    const billing = [entry({ server: '/billing' }), entry({ server: '/billing', tenant: 'zeta' })];
    const others = [
      entry({ server: '/billing-eu' }),
      entry({ server: '/files', tool: forged, detail: { slug: forged } }),
      entry({ tool: '/billing' }),
    ];
    await (await process())(Date.now(), entry({ server: '/billing' }), ...billing, ...others);
    await rewrite((await segments())[0], ([first, ...rest]) => [first.slice(0, -20), ...rest]);
    const listed = async (...flags) => JSON.parse(await site.ok('ledger', 'list', '--json', ...flags));

    expect(await listed('--server', '/billing')).toMatchObject([{ ref: billing[1].ref }, { ref: billing[0].ref }]);
    expect(await listed('--server', '/billing', '--tenant', 'acme')).toMatchObject([{ ref: billing[0].ref }]);
    expect(await site.run('ledger', 'list', '--server', 'billing')).toMatchObject({
      status: 0,
      stdout: 'No rows match.\n',
      stderr: expect.stringContaining('no server at that path'),
    });
  });

  test('list filters, verify says where a chain is broken, and prune clears it', async () => {
    const { site, process, segments, rewrite, path } = await emptyLedger(kind, cluster);
    const write = await process();
    const old = entry({ tenant: 'old' });
    const [other, unbound] = [entry({ tool: 'fleet_show' }), entry({ cause: 'unbound' })];
    await write(Date.parse('2025-03-01T12:00:00Z'), old);
    await write(Date.now() - HOUR / 2, other, unbound);
    const listed = async (...flags) => JSON.parse(await site.ok('ledger', 'list', '--json', ...flags));

    expect(await listed('--tenant', 'acme', '--tool', 'cost_show', '--since', '1h')).toMatchObject([
      { ref: unbound.ref },
    ]);
    expect(await listed('--cause', 'missing-class', '--limit', '1')).toMatchObject([{ ref: other.ref }]);
    expect(await listed('--since', '2025-03-01', '--until', '2025-03-01T14:01+02:00')).toMatchObject([
      { ref: old.ref },
    ]);
    expect(await site.ok('ledger', 'verify')).toContain('intact: 3 row(s) in 2 segment(s)');

    const [first] = await segments();
    await rewrite(first, ([line]) => [line.replace('"old"', '"new"')]);
    const broken = await site.run('ledger', 'verify');
    expect(broken).toMatchObject({
      status: 1,
      stdout: expect.stringContaining(`${first}, row 1: the row was altered`),
    });

    if (kind === 'files') {
      // The time in an altered row is not believed, so a file with no sound row is as old as its last change.
      expect(await site.ok('ledger', 'prune', '--before', '0s')).toContain('Dropped 0 segment(s)');
      utimesSync(path(first), 1000, 1000);
    }
    const pruned = await site.run('ledger', 'prune', '--before', '0s');
    expect(pruned).toMatchObject({ status: 0, stderr: expect.stringContaining('last 2 hours are kept') });
    expect(await site.ok('ledger', 'list', '--kind', 'prune')).toContain('segments dropped: 1');
    const { heads } = JSON.parse(await site.ok('ledger', 'verify', '--json'));
    expect((await site.run('ledger', 'verify', '--head', heads[0])).status).toBe(0);
    expect((await site.run('ledger', 'verify', '--head', 'f'.repeat(64))).status).toBe(1);
  });
});

test("an outsider's text cannot drive the terminal or forge a line", async () => {
  const { site, process } = await emptyLedger('files');
  const text = 'x\u001b[2J\u009b\u202e\ncause  forged';
  const denial = entry({ tool: text, actor: text, detail: { slug: text } });
  await (await process())(Date.now(), denial);
  for (const output of [await site.ok('why', denial.ref), await site.ok('ledger', 'list')]) {
    expect(output).toContain('x\\u{1b}[2J');
    expect(output.replaceAll('\n', '')).not.toMatch(/[\p{Cc}\p{Cf}]/u);
    expect(output).not.toMatch(/^cause +forged/m);
  }
});

test.each([
  [['ledger', 'list', '--cause', 'unbund'], 2, 'Allowed choices'],
  [['ledger', 'list', '--limit', '0'], 2, 'whole number'],
  [['ledger', 'list', '--since', '2026-03-01T09:30:00'], 2, 'with its zone'],
  [['ledger', 'prune', '--before', '90'], 2, 'an age'],
  [['ledger', 'prune'], 2, '--before'],
  [['store', 'import'], 2, 'Set "store.url"'],
  [['why', 'abc'], 1, '32 hexadecimal digits'],
])('%j is refused with the way to fix it', async (args, status, hint) => {
  const { site } = await emptyLedger('files');
  expect(await site.run(...args)).toMatchObject({ status, stderr: expect.stringContaining(hint) });
});

test('a missing ledger is an error, not an intact one', async () => {
  const { site } = await emptyLedger('files');
  rmSync(site.path('.rowfence'), { recursive: true });
  expect(await site.run('ledger', 'verify')).toMatchObject({ status: 2, stderr: expect.stringContaining('no ledger') });
});
