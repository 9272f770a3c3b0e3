import pg from 'pg';
import { describe, expect, test, vi } from 'vitest';
import { openLedger, openLedgerStore } from '../../../gateway/store/ledger/open-ledger.ts';
import { verifyLedger } from '../../../gateway/store/ledger/verify.ts';
import { NO_POSTGRES, sql } from '../../support/postgres.ts';
import { closedAfterTest, emptyLedger, entry, HOUR, sharedCluster } from './stores.ts';

const cluster = sharedCluster();
const until = (condition) => vi.waitUntil(condition, { timeout: 20_000, interval: 10 });

describe.skipIf(NO_POSTGRES)('the ledger in PostgreSQL', () => {
  test('notices by itself that the server is away, and that it is back', async () => {
    const { open, reports, rows, verify } = await emptyLedger('postgresql', cluster);
    const ledger = await open();
    const [before, during, after] = [entry(), entry(), entry()];
    await ledger.append(before);
    await (await cluster()).stop('immediate');
    try {
      await until(() => ledger.problem());
      await ledger.append(during);
    } finally {
      await (await cluster()).start();
    }
    await until(() => !ledger.problem());
    await ledger.append(after);
    expect(reports.flatMap(({ row }) => row ?? [])).toMatchObject([{ ref: during.ref, tenant: 'acme' }]);
    expect(await rows()).toMatchObject([
      { ref: after.ref },
      { kind: 'outage', count: 1, lost: 0 },
      { ref: during.ref, at: reports.find(({ row }) => row).row.at },
      { ref: before.ref },
    ]);
    expect((await verify()).breaks).toEqual([]);
  });

  test('an insert that is given up and lands all the same is stored once, and breaks no chain', async () => {
    const { url, open, reports, rows, verify } = await emptyLedger('postgresql', cluster);
    const ledger = await open();
    await ledger.append(entry());
    // The statement time-out does not cover a commit, which is where a deferred trigger runs.
    await sql(
      url,
      `CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS
         'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; EXCEPTION WHEN query_canceled THEN
            PERFORM pg_advisory_xact_lock(1); RETURN NULL; END';
       CREATE CONSTRAINT TRIGGER stall AFTER INSERT ON rowfence.ledger INITIALLY DEFERRED
         FOR EACH ROW WHEN (NEW.tool = 'stalls') EXECUTE FUNCTION stall()`,
    );
    const holder = new pg.Client(url);
    await holder.connect();
    await holder.query('SELECT pg_advisory_lock(1)');
    const unsure = entry({ tool: 'stalls' });
    await ledger.append(unsure);
    expect(reports.at(-1).row.ref).toBe(unsure.ref);

    // The second attempt waits for the first, which then lands.
    await until(
      async () => (await sql(url, "SELECT FROM pg_locks WHERE locktype = 'transactionid' AND NOT granted"))[0],
    );
    await holder.end();
    await until(() => !ledger.problem());
    await ledger.append(entry());
    expect(await rows({ tool: 'stalls' })).toMatchObject([{ ref: unsure.ref }]);
    expect(await verify()).toMatchObject({ segments: 2, rows: 4, breaks: [] });
  });

  test.each([
    ['is still there', false],
    ['was pruned meanwhile', true],
  ])('a role that may only insert stores a refused row later, when its segment %s', async (_, isPruned) => {
    const { url, settings, store, rows, segments } = await emptyLedger('postgresql', cluster);
    const role = `late_${isPruned}`;
    await sql(
      url,
      `CREATE ROLE ${role} LOGIN;
       GRANT USAGE ON SCHEMA rowfence TO ${role};
       GRANT SELECT ON rowfence.schema_version TO ${role};
       GRANT INSERT ON rowfence.ledger TO ${role}`,
    );
    const asRole = { ...settings, store: { url: url.replace('postgres@', `${role}@`) } };
    const ledger = closedAfterTest(await openLedger(asRole, () => {}));
    const [first, refused] = [entry(), entry()];
    await ledger.append(first);
    await sql(url, 'ALTER TABLE rowfence.ledger ADD CONSTRAINT closed CHECK (false) NOT VALID');
    await ledger.append(refused);
    expect(ledger.arrears()).toEqual({ waiting: 1, lost: 0 });
    if (isPruned) await store.remove((await segments())[0]);
    await sql(url, 'ALTER TABLE rowfence.ledger DROP CONSTRAINT closed');
    await until(() => !ledger.problem());
    expect(await rows({ kind: 'denial' })).toMatchObject(
      isPruned ? [{ ref: refused.ref, seq: 1 }] : [{ ref: refused.ref, seq: 2 }, { ref: first.ref }],
    );
  });

  test.each(["ref = 'hidden'", "at = 'infinity'"])('a column changed by %s is a break', async (change) => {
    const { url, open, verify } = await emptyLedger('postgresql', cluster);
    await (await open()).append(entry());
    await sql(url, `UPDATE rowfence.ledger SET ${change}`);
    expect((await verify()).breaks).toMatchObject([{ problem: expect.stringContaining('columns') }]);
  });

  test('times are read whatever the style and zone that the database prints them in', async () => {
    const { url, settings, process } = await emptyLedger('postgresql', cluster);
    const name = new URL(url).pathname.slice(1);
    await sql(url, `ALTER DATABASE ${name} SET DateStyle = 'SQL, DMY'`);
    await sql(url, `ALTER DATABASE ${name} SET TimeZone = 'Asia/Kathmandu'`);
    const hour = Date.UTC(2026, 1, 3, 4);
    await (await process())(hour + 123, entry());
    const store = closedAfterTest(await openLedgerStore(settings));
    expect(await store.segments()).toMatchObject([{ lastAt: hour + 123 }]);
    expect(await store.counts({ since: hour }, HOUR)).toEqual([{ at: hour, cause: 'missing-class', count: 1 }]);
    expect(await verifyLedger(store)).toMatchObject({ rows: 1, breaks: [] });
  });

  test('a role that may not insert is refused at the start, and one that may only insert is enough', async () => {
    const { url, settings, reader } = await emptyLedger('postgresql', cluster);
    await sql(
      url,
      `CREATE ROLE appender LOGIN;
       GRANT USAGE ON SCHEMA rowfence TO appender;
       GRANT SELECT ON rowfence.schema_version TO appender`,
    );
    const open = () => openLedger({ ...settings, store: { url: url.replace('postgres@', 'appender@') } }, () => {});
    await expect(open()).rejects.toThrow(/permission denied for table ledger. Grant it/);
    await sql(url, 'GRANT INSERT ON rowfence.ledger TO appender');
    const denial = entry();
    await closedAfterTest(await open()).append(denial);
    expect(await reader.find(denial.ref)).toBeDefined();
  });
});
