import { once } from 'node:events';
import { createServer } from 'node:net';
import { inspect } from 'node:util';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { InputError } from '../../../gateway/config/input-error.ts';
import { Database } from '../../../gateway/store/database/database.ts';
import { migrate, openDatabase } from '../../../gateway/store/database/schema.ts';
import { NO_POSTGRES, Postgres, sql } from '../../support/postgres.ts';

const V1 = { component: 'things', migrations: ['CREATE TABLE rowfence.things (a integer)'] };
const V2 = { ...V1, migrations: [...V1.migrations, 'ALTER TABLE rowfence.things ADD b integer'] };

async function connect(url, timeoutMs = 5000) {
  const database = await Database.create(url, timeoutMs);
  onTestFinished(() => database.close());
  return database;
}

test('a server that accepts and says nothing is given up', async () => {
  const server = createServer((socket) => socket.resume());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  const database = await connect(`postgres://me@127.0.0.1:${server.address().port}/db`, 200);
  await expect(database.query('SELECT 1')).rejects.toThrow(/timeout/);
});

describe.skipIf(NO_POSTGRES)('with a server', () => {
  let cluster;
  beforeAll(async () => {
    cluster = await Postgres.create();
  });
  afterAll(() => cluster.close());

  test('a schema is refused while it is missing, older or newer, and upgraded in place', async () => {
    const url = await cluster.createDatabase();
    await expect(openDatabase(url, V1, 5000)).rejects.toThrow(/no things tables. Run "rowfence init"/);
    expect(await migrate(url, V1)).toEqual(['the things tables in PostgreSQL, version 1']);
    expect(await migrate(url, V1)).toEqual([]);
    await sql(url, 'INSERT INTO rowfence.things VALUES (7)');
    await expect(openDatabase(url, V2, 5000)).rejects.toThrow(/version 1 of the things tables. Run "rowfence init"/);
    await migrate(url, V2);
    expect(await sql(url, 'SELECT * FROM rowfence.things')).toEqual([{ a: 7, b: null }]);
    await expect(openDatabase(url, V1, 5000)).rejects.toThrow(/version 2 .* Upgrade rowfence/);
    await expect(migrate(url, V1)).rejects.toThrow('Upgrade rowfence');
  });

  test('of several migrations at once, one does the work, whatever the default isolation', async () => {
    const url = await cluster.createDatabase();
    await sql(url, `ALTER DATABASE ${new URL(url).pathname.slice(1)} SET default_transaction_isolation = serializable`);
    expect((await Promise.all([1, 2, 3, 4].map(() => migrate(url, V2)))).flat()).toHaveLength(1);
  });

  test('a transaction whose client has gone silent loses its lock, and does not commit', async () => {
    const [silent, next] = await Promise.all([connect(cluster.url(), 1000), connect(cluster.url())]);
    const lock = (on) => on.query('SELECT pg_advisory_xact_lock(1)');
    let taken;
    const stalled = silent.transaction(async (transaction) => {
      await lock(transaction);
      taken = await lock(next);
    });
    await expect(stalled).rejects.toThrow(InputError);
    expect(taken).toHaveLength(1);
  });

  test('a migration that fails leaves nothing', async () => {
    const url = await cluster.createDatabase();
    await expect(migrate(url, { ...V1, migrations: [...V1.migrations, 'NONSENSE'] })).rejects.toThrow('syntax');
    expect(await sql(url, "SELECT to_regnamespace('rowfence') AS found")).toEqual([{ found: null }]);
  });

  test('a database that cannot hold every character is refused', async () => {
    await sql(cluster.url(), "CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0");
    await expect(migrate(cluster.url('latin'), V1)).rejects.toThrow(/LATIN1.*UTF8/);
  });

  test('a slow statement is cut off, and the pool outlives a restart', async () => {
    const impatient = await connect(cluster.url(), 1000);
    await expect(impatient.query('SELECT pg_sleep(30)')).rejects.toThrow('timeout');
    const database = await connect(cluster.url());
    const interrupted = database.transaction(async (transaction) => {
      await database.query('SELECT 1');
      await cluster.restart('immediate');
      await transaction.query('SELECT 1');
    });
    await expect(interrupted).rejects.toThrow(InputError);
    expect(await database.query('SELECT 1 AS one')).toEqual([{ one: 1 }]);
  });

  test.each([
    ['an unknown role', (port) => `postgres://nobody:hunter2@127.0.0.1:${port}/postgres`],
    ['an unknown database', (port) => `postgres://postgres:hunter2@127.0.0.1:${port}/none`],
    ['a port that is no number', () => 'postgres://postgres:hunter2@127.0.0.1:port/postgres'],
    ['a missing certificate', (port) => `postgres://postgres:hunter2@127.0.0.1:${port}/x?sslrootcert=./no.pem`],
  ])('the error for %s does not hold the password', async (_name, url) => {
    const error = await openDatabase(url(cluster.port), V1, 5000).catch((caught) => caught);
    expect(error).toBeInstanceOf(InputError);
    expect(inspect(error)).not.toContain('hunter2');
  });
});
