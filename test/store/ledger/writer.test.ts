import fc from 'fast-check';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { ANONYMOUS_BURST } from '../../../gateway/store/ledger/anonymous-cap.ts';
import { Backlog } from '../../../gateway/store/ledger/backlog.ts';
import { Chain, SEGMENT_BYTES } from '../../../gateway/store/ledger/chain.ts';
import { denialFields } from '../../../gateway/store/ledger/row.ts';
import { verifyLedger } from '../../../gateway/store/ledger/verify.ts';
import { LedgerWriter } from '../../../gateway/store/ledger/writer.ts';
import { runs } from '../../support/fuzz.ts';
import { entry, HOUR } from './stores.ts';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

/** A store whose writes take `takes` milliseconds, and fail while `fails` is set. */
function slowSink(takes = 0) {
  const sink = {
    takes,
    fails: false,
    calls: 0,
    groups: [],
    rows: () => sink.groups.flat(),
    async write(rows) {
      sink.calls += 1;
      if (sink.takes > 0) await new Promise((resolve) => setTimeout(resolve, sink.takes));
      if (sink.fails) throw new Error('disk full');
      sink.groups.push(rows.map(({ row }) => row));
    },
    settle: async () => 0,
    check: async () => {},
    close: async () => {},
  };
  return sink;
}

test('append waits for its own write, and rows that come during one share the next', async () => {
  const sink = slowSink(5);
  const ledger = new LedgerWriter(sink, () => {});
  let resolved = 0;
  const append = () => ledger.append(entry()).then(() => resolved++);
  append();
  await vi.advanceTimersByTimeAsync(4);
  for (let count = 0; count < 50; count++) append();
  await vi.advanceTimersByTimeAsync(0);
  expect(resolved).toBe(0);
  await vi.advanceTimersByTimeAsync(5);
  expect(resolved).toBe(1);
  await vi.advanceTimersByTimeAsync(1);
  expect(resolved).toBe(51);
  expect(sink.groups.map((group) => group.length)).toEqual([1, 50]);
});

test('no second call is made on a store that has not answered the first', async () => {
  const sink = slowSink(60_000);
  const ledger = new LedgerWriter(sink, () => {});
  const appended = ledger.append(entry());
  await vi.advanceTimersByTimeAsync(50_000);
  await appended;
  await ledger.append(entry());
  await ledger.close();
  expect(sink.calls).toBe(1);
});

test('the outage rows count every row that went to stderr, those during the recovery too', async () => {
  const sink = slowSink();
  const onStderr = [];
  const ledger = new LedgerWriter(sink, (_message, { row }) => row && onStderr.push(row));
  sink.fails = true;
  await ledger.append(entry());
  Object.assign(sink, { fails: false, takes: 100 });
  await vi.advanceTimersByTimeAsync(650);
  await ledger.append(entry());
  await vi.advanceTimersByTimeAsync(1000);
  expect(ledger.problem()).toBeUndefined();
  expect(onStderr).toHaveLength(2);
  expect(sink.rows().flatMap(({ count }) => count ?? [])).toEqual([1, 1]);
});

test('whichever writes fail, hang or land in part, each row is stored once with its time, or counted as lost', async () => {
  const fate = fc.record({
    takes: fc.constantFrom(0, 0, 5, 700, 2500),
    lands: fc.option(fc.nat(3), { nil: 'all', freq: 2 }),
  });
  const bursts = fc.array(fc.tuple(fc.nat(1200), fc.integer({ min: 1, max: 6 })), { maxLength: 12 });
  const property = fc.asyncProperty(
    fc.array(fate, { size: 'medium' }),
    bursts,
    fc.boolean(),
    async (fates, bursts, isTight) => {
      const stored = [];
      let next = 0;
      const sink = {
        async write(rows) {
          const { takes = 0, lands = 'all' } = fates[next++] ?? {};
          if (takes > 0) await new Promise((resolve) => setTimeout(resolve, takes));
          stored.push(...(lands === 'all' ? rows : rows.slice(0, lands)));
          if (lands !== 'all') throw new Error('EIO');
        },
        settle: async (rows) => rows.filter((row) => stored.includes(row)).length,
        check: async () => {},
        close: async () => {},
      };
      const printed = new Map();
      const report = (_message, { row }) => row?.ref && printed.set(row.ref, row.at);
      const ledger = new LedgerWriter(sink, report, new Backlog(isTight ? 3000 : undefined));
      const sent = [];
      for (const [pause, count] of bursts) {
        await vi.advanceTimersByTimeAsync(pause);
        for (let each = 0; each < count; each++) ledger.append(sent[sent.push(entry()) - 1]);
      }
      await vi.advanceTimersByTimeAsync(5000 + fates.length * 3500);
      await ledger.close();

      const rows = stored.map(({ row }) => row);
      const denials = rows.filter(({ kind }) => kind === 'denial');
      const missing = sent.filter(({ ref }) => !denials.some((row) => row.ref === ref));
      expect(denials).toHaveLength(sent.length - missing.length);
      expect(missing.filter(({ ref }) => !isTight || !printed.has(ref))).toEqual([]);
      expect(ledger.arrears().waiting).toBe(0);
      if (isTight) expect(ledger.arrears().lost).toBeGreaterThanOrEqual(missing.length);
      else expect(ledger.arrears().lost).toBe(0);
      for (const { ref, at } of denials) expect(at).toBe(printed.get(ref) ?? at);

      const segments = new Map();
      for (const each of stored) segments.set(each.row.segment, [...(segments.get(each.row.segment) ?? []), each]);
      const verdict = await verifyLedger({
        segments: async () => [...segments.keys()].sort().map((name) => ({ name })),
        lines: async (name) => segments.get(name),
      });
      expect(verdict).toMatchObject({ rows: rows.length, breaks: [] });
      for (const lines of segments.values()) {
        const times = lines.map(({ row }) => row.at);
        expect(times).toEqual(times.toSorted());
      }
    },
  );
  await fc.assert(property, runs(150));
});

test("what waits is bounded, one tenant's flood leaves room for another's rows, and the rest is counted", async () => {
  const sink = slowSink();
  const report = vi.fn();
  const ledger = new LedgerWriter(sink, report, new Backlog(100_000));
  sink.fails = true;
  for (let count = 0; count < 1000; count++) await ledger.append(entry({ tenant: 'flood' }));
  const quiet = entry();
  await ledger.append(quiet);
  await vi.advanceTimersByTimeAsync(3 * HOUR);
  const { waiting, lost } = ledger.arrears();
  expect([waiting + lost, waiting > 100, waiting < 250]).toEqual([1001, true, true]);

  sink.fails = false;
  await vi.advanceTimersByTimeAsync(500);
  expect(ledger.arrears()).toEqual({ waiting: 0, lost });
  expect(sink.rows().filter(({ kind }) => kind === 'outage')).toMatchObject([{ count: 1001, lost }]);
  expect(sink.rows().filter(({ kind }) => kind === 'denial')).toHaveLength(waiting);
  expect(sink.rows().some(({ ref }) => ref === quiet.ref)).toBe(true);
  expect(report.mock.calls.filter(([message]) => message === 'ledger rows lost')).toHaveLength(1);
  // A prune may drop rows this old at any moment, so no write adds to the segment of another.
  expect(sink.groups.map(([first]) => first.seq)).toEqual(sink.groups.map(() => 1));
});

test('a new denial does not wait for the backlog', async () => {
  const sink = slowSink();
  const ledger = new LedgerWriter(sink, () => {});
  sink.fails = true;
  for (let count = 0; count < 3000; count++) await ledger.append(entry());
  Object.assign(sink, { fails: false, takes: 10 });
  await vi.advanceTimersByTimeAsync(600);
  const fresh = entry();
  ledger.append(fresh);
  await vi.advanceTimersByTimeAsync(20);
  expect(sink.rows().some(({ ref }) => ref === fresh.ref)).toBe(true);
  expect(ledger.arrears().waiting).toBeGreaterThan(1000);
});

test.each([
  ['stores what waits if the store is back', false],
  ['says how many rows it leaves behind if not', true],
])('closing %s', async (_, fails) => {
  const sink = slowSink();
  const report = vi.fn();
  const ledger = new LedgerWriter(sink, report);
  sink.fails = true;
  for (let count = 0; count < 5; count++) await ledger.append(entry());
  sink.fails = fails;
  await ledger.close();
  expect(sink.rows().filter(({ kind }) => kind === 'denial')).toHaveLength(fails ? 0 : 5);
  expect(report.mock.calls.at(-1)).toMatchObject(
    fails ? ['ledger rows lost', { rows: 5 }] : ['ledger writable again', {}],
  );
});

test('a row that comes after close goes to stderr', async () => {
  const report = vi.fn();
  const ledger = new LedgerWriter(slowSink(), report);
  await ledger.close();
  const late = entry();
  await ledger.append(late);
  expect(report.mock.calls).toMatchObject([['ledger row not stored', { row: { ref: late.ref } }]]);
});

test('a flood that goes on gets a row a second and a summary a minute, and all of it is accounted for', async () => {
  const sink = slowSink();
  const ledger = new LedgerWriter(sink, () => {});
  await vi.advanceTimersByTimeAsync(HOUR / 6);
  for (let second = 0; second < 150; second++) {
    for (let count = 0; count < 20; count++) await ledger.append(entry({ tenant: null }));
    await vi.advanceTimersByTimeAsync(1000);
  }
  const ofKind = (wanted) => sink.rows().filter(({ kind }) => kind === wanted);
  expect(ofKind('summary')).toHaveLength(2);
  await ledger.close();
  expect(ofKind('denial')).toHaveLength(ANONYMOUS_BURST + 149);
  expect(ofKind('summary').reduce((sum, { count }) => sum + count, ofKind('denial').length)).toBe(3000);
});

test('a segment ends at its age, at its size and when the clock goes back, and the next follows it', async () => {
  const sink = slowSink();
  const chain = new Chain(sink);
  const small = [denialFields(entry())];
  const large = [{ ...small[0], tool: 'x'.repeat(SEGMENT_BYTES) }];
  for (const [group, at] of [
    [small, 0],
    [small, HOUR - 1],
    [large, HOUR],
    [small, HOUR + 2],
    [small, HOUR + 1],
  ]) {
    await chain.append(group, at);
  }
  const rows = sink.rows();
  expect(rows.map(({ seq }) => seq)).toEqual([1, 2, 1, 1, 1]);
  expect(rows.slice(2).map(({ follows }) => follows.hash)).toEqual(rows.slice(1, -1).map(({ hash }) => hash));
});
