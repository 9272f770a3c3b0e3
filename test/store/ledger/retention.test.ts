import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { loadSettings } from '../../../gateway/config/settings-file.ts';
import { FileSink } from '../../../gateway/store/ledger/file-sink.ts';
import { pruneLedger } from '../../../gateway/store/ledger/prune.ts';
import { PRUNE_EVERY_MS, Retention } from '../../../gateway/store/ledger/retention.ts';
import { verifyLedger } from '../../../gateway/store/ledger/verify.ts';
import { NO_POSTGRES } from '../../support/postgres.ts';
import { Site } from '../../support/site.ts';
import { closedAfterTest, emptyLedger, entry, HOUR, STORES, sharedCluster } from './stores.ts';

const cluster = sharedCluster();
const DAY = 24 * HOUR;

/** A ledger with one segment for each age, in one chain. */
async function aged(kind, ...ages) {
  const ledger = await emptyLedger(kind, cluster);
  const write = await ledger.process();
  for (const age of ages) await write(Date.now() - age, entry());
  const report = (msg, fields) => ledger.reports.push({ msg, ...fields });
  const keeping = async (keepMs) =>
    closedAfterTest(await Retention.open({ ...ledger.settings, ledger: { keepMs } }, report));
  return { ...ledger, write, keeping };
}

function fake(...toFake) {
  vi.useFakeTimers({ toFake });
  onTestFinished(() => vi.useRealTimers());
}

describe.each(STORES)('retention in %s', (kind) => {
  test('drops nothing unless it is set', async () => {
    const { settings, keeping, rows } = await aged(kind, 9000 * DAY);
    await (await keeping(settings.ledger.keepMs)).start();
    expect(await rows()).toMatchObject([{ kind: 'denial' }]);
  });

  test('keeps a segment until its last row is due', async () => {
    const { write, keeping, rows, settings } = await aged(kind);
    const due = Date.now() - 3 * DAY;
    await write(due - 1000, entry());
    await write(due, entry());
    expect((await pruneLedger(settings, due, false)).segments).toEqual([]);
    await (await keeping(3 * DAY + 1000)).start();
    expect(await rows({ kind: 'denial' })).toHaveLength(2);
  });

  test('leaves the work to a process that is already at it', async () => {
    const { store, keeping, rows } = await aged(kind, 9 * DAY, 8 * DAY, 0);
    const retention = await keeping(DAY);
    await store.alone(() => retention.start());
    expect([await rows({ kind: 'prune' }), retention.problem()]).toEqual([[], undefined]);
    await (await keeping(DAY)).start();
    expect(await rows()).toMatchObject([{ kind: 'prune', count: 2 }, { kind: 'denial' }]);
  });

  test.each([0, 1, 2, 3])('verify passes though a prune comes before its read number %i', async (at) => {
    const { store, keeping } = await aged(kind, 9 * DAY, 8 * DAY, 7 * DAY, 0);
    const retention = await keeping(DAY);
    let reads = 0;
    async function lines(name) {
      if (reads++ === at) await retention.start();
      return store.lines(name);
    }
    expect((await verifyLedger({ segments: () => store.segments(), lines })).breaks).toEqual([]);
    expect(await store.segments()).toHaveLength(2);
  });
});

test.skipIf(NO_POSTGRES)("a replica whose clock is a year ahead goes by the database's", async () => {
  const { keeping, rows } = await aged('postgresql', 100 * DAY, 10 * DAY);
  fake('Date');
  vi.setSystemTime(Date.now() + 365 * DAY);
  await (await keeping(90 * DAY)).start();
  expect(await rows({ kind: 'denial' })).toHaveLength(1);
});

test('it prunes again as rows come due', async () => {
  const { keeping, rows, reports } = await aged('files', 12 * HOUR);
  fake('Date', 'setTimeout');
  await (await keeping(DAY)).start();
  expect(await rows({ kind: 'denial' })).toHaveLength(1);
  vi.setSystemTime(Date.now() + DAY);
  vi.advanceTimersByTime(PRUNE_EVERY_MS);
  await vi.waitUntil(() => reports.length > 0, { timeout: 20_000 });
  expect(await rows()).toMatchObject([{ kind: 'prune', count: 1 }]);
});

test('a prune that a full disk could not record is a problem, until it has been', async () => {
  const { keeping, verify, reports } = await aged('files', 9 * DAY, 0);
  const retention = await keeping(DAY);
  const spy = vi.spyOn(FileSink.prototype, 'write').mockRejectedValue({ code: 'ENOSPC' });
  onTestFinished(() => spy.mockRestore());
  await retention.start();
  await retention.start();
  expect(retention.problem()).toContain('still full');
  expect(reports).toMatchObject([{ msg: 'ledger not pruned' }]);
  spy.mockRestore();
  await retention.start();
  expect([retention.problem(), (await verify()).breaks]).toEqual([undefined, []]);
});

describe('"keep"', () => {
  function keepMs(keep) {
    const site = new Site({ settings: { ledger: { keep } } });
    onTestFinished(() => site.close());
    return loadSettings(site.path('rowfence.yaml')).ledger.keepMs;
  }

  test('is in hours, days or weeks', () => {
    expect(['2h', '90d', '1w'].map(keepMs)).toEqual([2 * HOUR, 90 * DAY, 7 * DAY]);
  });

  test.each(['6m', '1h', '0d', '-1d', '1.5d', '90 days', '2026-03-01', '', 90])('refuses %j', (keep) => {
    expect(() => keepMs(keep)).toThrow(/ledger\.keep.*such as 12h, 90d/);
  });
});
