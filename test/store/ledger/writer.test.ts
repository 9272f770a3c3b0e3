import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { ANONYMOUS_BURST } from '../../../gateway/store/ledger/anonymous-cap.ts';
import { Chain, SEGMENT_BYTES } from '../../../gateway/store/ledger/chain.ts';
import { denialFields } from '../../../gateway/store/ledger/row.ts';
import { LedgerWriter } from '../../../gateway/store/ledger/writer.ts';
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
  await vi.advanceTimersByTimeAsync(550);
  await ledger.append(entry());
  await vi.advanceTimersByTimeAsync(1000);
  expect(ledger.problem()).toBeUndefined();
  expect(onStderr).toHaveLength(2);
  expect(sink.rows().map(({ kind, count }) => `${kind} ${count}`)).toEqual(['outage 1', 'outage 1']);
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
