import { describe, expect, test } from 'vitest';
import { emptyLedger, entry, HOUR, sharedCluster } from '../store/ledger/stores.ts';
import { NO_POSTGRES, sql } from '../support/postgres.ts';

const cluster = sharedCluster();

/** A site with history in files, and an empty database that `switchOver` points it at. */
async function siteInFiles() {
  const files = await emptyLedger('files');
  const { site } = files;
  await site.ok('init');
  await site.enroll('acme', 'alpha', 'beta');
  await site.enroll('acme', 'alpha');
  const write = await files.process();
  await write(Date.now() - 5 * HOUR, entry(), entry({ tool: 'ünï\\"\0' }));
  await write(Date.now(), entry());
  const url = await (await cluster()).createDatabase();
  return { ...files, write, url, switchOver: () => site.writeSettings({ store: { url } }) };
}

describe.skipIf(NO_POSTGRES)('store import', () => {
  test('moves bindings and ledger with their history, and a second run adds only what is new', async () => {
    const { site, write, switchOver } = await siteInFiles();
    const history = () => Promise.all([site.ok('identity', 'history', '--json'), site.ok('ledger', 'list', '--json')]);
    const before = await history();
    switchOver();
    expect(await site.ok('store', 'import')).toContain('Copied 2 binding row(s) and 3 ledger row(s)');
    expect(await history()).toEqual(before);

    const late = entry();
    await write(Date.now(), late);
    expect(JSON.parse(await site.ok('store', 'import', '--json'))).toMatchObject({
      ok: true,
      bindings: { added: 0, rows: 2 },
      ledger: { added: 1, rows: 4, breaks: [] },
    });
    expect(await site.ok('why', late.ref)).toContain('missing-class');
  });

  test('imports nothing from a ledger that is broken', async () => {
    const { site, segments, rewrite, url, switchOver } = await siteInFiles();
    const [first] = await segments();
    await rewrite(first, () => []);
    switchOver();
    expect(await site.run('store', 'import')).toMatchObject({ status: 1, stderr: expect.stringContaining(first) });
    expect(await sql(url, "SELECT to_regnamespace('rowfence') AS found")).toEqual([{ found: null }]);
  });

  test('does not call a database sound whose rows differ from the files', async () => {
    const { site, url, switchOver } = await siteInFiles();
    switchOver();
    await site.ok('store', 'import');
    await sql(url, "UPDATE rowfence.ledger SET tenant = 'other' WHERE seq = 2");
    expect(await site.run('store', 'import')).toMatchObject({ status: 1, stdout: expect.stringContaining('columns') });
    await sql(url, "UPDATE rowfence.ledger SET line = '{}' WHERE seq = 2");
    expect(await site.run('store', 'import')).toMatchObject({
      status: 2,
      stderr: expect.stringContaining('other rows'),
    });
  });
});
