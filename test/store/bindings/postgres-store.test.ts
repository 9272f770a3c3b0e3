import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { expect, onTestFinished, test, vi } from 'vitest';
import { importBindings } from '../../../gateway/store/bindings/import-bindings.ts';
import { readRows } from '../../../gateway/store/bindings/read-rows.ts';
import { writeRows } from '../../../gateway/store/bindings/writer.ts';
import { Database } from '../../../gateway/store/database/database.ts';
import { addThreeRows, binding, onPostgres, streamsOf } from './stores.ts';

/** A way to the test's database that can go silent, as a network does. */
async function startRelay(databaseUrl) {
  const url = new URL(databaseUrl);
  const port = Number(url.port);
  const sockets = [];
  const server = createServer((client) => {
    const database = connect(port, '127.0.0.1');
    for (const [from, to] of [
      [client, database],
      [database, client],
    ]) {
      sockets.push(from);
      from.on('data', (bytes) => relay.silent || to.write(bytes));
      from.on('error', () => {}).on('close', () => to.destroy());
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    for (const socket of sockets) socket.destroy();
    server.close();
  });
  url.port = server.address().port;
  const relay = { url: url.href, silent: false };
  return relay;
}

const at = (site, url, maxStaleMs = 0) => ({ ...site.settings, store: { url, maxStaleMs } });
const inFiles = (site) => ({ ...site.settings, store: undefined });

onPostgres((create, cluster) => {
  async function asRole(site, role, rights) {
    await site.sql(`CREATE ROLE ${role} LOGIN; GRANT USAGE ON SCHEMA rowfence TO ${role};
      GRANT SELECT ON rowfence.schema_version TO ${role}; GRANT ${rights} ON rowfence.bindings TO ${role}`);
    return at(site, site.settings.store.url.replace('postgres@', `${role}@`));
  }

  test('serving needs only SELECT, and writing only INSERT besides', async () => {
    const site = await create();
    const [reader, writer] = [await asRole(site, 'reader', 'SELECT'), await asRole(site, 'writer', 'SELECT, INSERT')];
    const store = await site.open(reader);
    await writeRows(writer, 'test', () => [binding('acme', 'alpha=read')]);
    await expect(writeRows(reader, 'test', () => [binding('acme', '*=read')])).rejects.toThrow('permission denied');
    expect(await streamsOf(store, 'acme')).toEqual(['alpha=read']);
  });

  test('concurrent calls share one query', async () => {
    const store = await (await create()).open();
    const query = vi.spyOn(Database.prototype, 'query');
    onTestFinished(() => query.mockRestore());
    await Promise.all(Array.from({ length: 50 }, () => store.current()));
    expect(query).toHaveBeenCalledTimes(1);
  });

  test.each([
    ['DELETE FROM rowfence.bindings WHERE seq = 2', /row 2 was removed/],
    ['DELETE FROM rowfence.bindings WHERE seq = 1', /row 1 was removed/],
    ['UPDATE rowfence.bindings SET seq = 9 WHERE seq = 3', /row 3 was removed or renumbered/],
    ['TRUNCATE rowfence.bindings', /it has 0 of the 3 rows/],
    ['DROP TABLE rowfence.bindings', /does not exist/],
    ['SET session_replication_role = replica; DELETE FROM rowfence.bindings WHERE seq = 3', /it has 2 of the 3 rows/],
    [
      `SET session_replication_role = replica; UPDATE rowfence.bindings SET line = '{}' WHERE seq = 3`,
      /row 3 is not a signed row/,
    ],
  ])('the next call notices %s', async (statement, reason) => {
    const site = await create();
    await addThreeRows(site);
    const store = await site.open();
    await site.sql(statement);
    expect(await streamsOf(store, 'acme')).toMatch(reason);
  });

  test('it opens and denies while the database is away, and comes back by itself', async () => {
    const site = await create();
    await addThreeRows(site);
    const [strict, lenient] = [await site.open(), await site.open(at(site, site.settings.store.url, 600_000))];
    await cluster().stop('immediate');
    const late = await site.open(at(site, site.settings.store.url, 600_000));
    const whileAway = await Promise.all([strict, late, lenient].map((store) => streamsOf(store, 'acme')));
    await cluster().start();
    const refused = expect.stringMatching(/^store-unusable: PostgreSQL/);
    expect(whileAway).toEqual([refused, refused, ['alpha=read']]);
    await site.add(binding('acme', 'next=read'));
    for (const store of [strict, late, lenient]) {
      await expect.poll(() => streamsOf(store, 'acme'), { timeout: 10_000 }).toEqual(['next=read']);
    }
  });

  test('a database that goes silent is a denial, once max_stale_ms has passed', async () => {
    const site = await create();
    await addThreeRows(site);
    const relay = await startRelay(site.settings.store.url);
    const stores = await Promise.all([0, 500, 600_000].map((ms) => site.open(at(site, relay.url, ms))));
    const ask = () => Promise.all(stores.map((store) => streamsOf(store, 'acme')));
    relay.silent = true;
    const refused = expect.stringMatching(/^store-unusable: PostgreSQL/);
    expect(await ask()).toEqual([refused, refused, ['alpha=read']]);
    expect(await ask()).toEqual([refused, refused, ['alpha=read']]);
    await site.add(binding('acme', 'next=read'));
    relay.silent = false;
    await expect.poll(ask, { timeout: 20_000 }).toEqual([['next=read'], ['next=read'], ['next=read']]);
  });

  test('max_stale_ms excuses neither damage nor a database that answers', async () => {
    const site = await create();
    await addThreeRows(site);
    const store = await site.open(at(site, site.settings.store.url, 600_000));
    await site.add(binding('acme', 'next=read'));
    expect(await streamsOf(store, 'acme')).toEqual(['next=read']);
    await site.sql('DELETE FROM rowfence.bindings WHERE seq = 4');
    expect(await streamsOf(store, 'acme')).toMatch(/it has 3 of the 4 rows/);
    await site.sql('DROP TABLE rowfence.bindings');
    expect(await streamsOf(store, 'acme')).toMatch(/it has 3 of the 4 rows/);
  });

  test('an import keeps the history, and adds only what the database lacks', async () => {
    const site = await create();
    const addToFile = (...changes) => writeRows(inFiles(site), 'test', () => changes);
    await addToFile(binding('acme', '*=read'), binding('acme', 'alpha=read'));
    expect(await importBindings(site.settings)).toMatchObject({ added: 2, rows: 2 });
    expect(await importBindings(site.settings)).toMatchObject({ added: 0, rows: 2 });
    await addToFile(binding('beta', 'beta=read'));
    const rows = await readRows(inFiles(site));
    expect(await importBindings(site.settings)).toEqual({ added: 1, rows: 3, head: rows[2].hash });
    expect(await readRows(site.settings)).toEqual(rows);

    await site.add(binding('gamma', 'gamma=read'));
    expect(await importBindings(site.settings)).toMatchObject({ added: 0, rows: 4 });
    await addToFile(binding('delta', 'delta=read'), binding('zeta', 'zeta=read'));
    await expect(importBindings(site.settings)).rejects.toThrow('they differ from row 4 on');
    expect(await site.lines()).toHaveLength(4);
  });

  test('a damaged file is not imported', async () => {
    const site = await create();
    const [line] = await site.extended([], [binding('acme', 'alpha=read')]);
    site.write('.rowfence/bindings.jsonl', `${line.replace('alpha', 'gamma')}\n`);
    await expect(importBindings(site.settings)).rejects.toThrow('row 1 does not match its signature');
    expect(await site.lines()).toEqual([]);
  });
});
