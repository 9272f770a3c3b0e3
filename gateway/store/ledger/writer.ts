import type { Report } from '../../config/settings.ts';
import { doneWithin } from '../waiting.ts';
import { AnonymousCap } from './anonymous-cap.ts';
import { Backlog } from './backlog.ts';
import { Chain, type Sink, type TimedFields } from './chain.ts';
import type { Arrears, Ledger, LedgerEntry } from './ledger.ts';
import { clip, denialFields, FORMAT, type RowFields } from './row.ts';

/** How long the store may take before it counts as hung. */
const DEADLINE_MS = 2000;
const PROBE_EVERY_MS = 500;
/** The most rows of the backlog in one write. A denial may have to wait for it. */
const MOST_LATE_ROWS = 256;

interface Outage {
  readonly since: string;
  reason: string;
  /** The rows that went to stderr, and that no outage row counts yet. */
  count: number;
  /** Those of them for which the backlog had no room. */
  lost: number;
}

/** A write that has not succeeded. Until it is settled, none of its rows is written anew. */
interface Unsettled {
  readonly chain: Chain;
  /** Its rows that are not in the backlog. */
  readonly waiting: number;
  /** Called once, with the count of its first rows that are stored. */
  settled(stored: number): void;
}

/**
 * Syncs rows in groups, one group at a time. While the store is unwritable they go to stderr and into a backlog, from
 * which each is stored once, with its own time, when the store is back.
 */
export class LedgerWriter implements Ledger {
  readonly #chain: Chain;
  /** Time runs forwards within a segment, so late rows have segments of their own. */
  readonly #lateChain: Chain;
  readonly #cap = new AnonymousCap();
  readonly #timer = setInterval(() => this.#tick(), PROBE_EVERY_MS).unref();
  #waiting: (TimedFields & { readonly done: () => void })[] = [];
  #working: Promise<void> | undefined;
  /** A call on the store has not come back. No other starts, or a hung disk would take all of Node's threads. */
  #storeIsBusy = false;
  #unsettled: Unsettled | undefined;
  #outage: Outage | undefined;
  /** One after a failure, and doubled by each success, so that a disk with little room takes what it can. */
  #lateRows = 1;
  #lost = 0;
  #closed = false;

  constructor(
    private readonly sink: Sink,
    private readonly report: Report,
    private readonly backlog = new Backlog(),
  ) {
    this.#chain = new Chain(sink);
    this.#lateChain = new Chain(sink);
  }

  async append(entry: LedgerEntry): Promise<void> {
    if (entry.caller !== undefined || this.#cap.admit(entry.cause)) await this.#add(denialFields(entry));
  }

  problem(): string | undefined {
    return this.#outage && `The ledger cannot be written: ${this.#outage.reason}`;
  }

  arrears(): Arrears {
    return { waiting: this.backlog.size + (this.#unsettled?.waiting ?? 0), lost: this.#lost };
  }

  async close(): Promise<void> {
    if (this.#closed) return;
    clearInterval(this.#timer);
    this.#summarize();
    // Said first, since a shutdown may not wait for the last attempt.
    const { waiting } = this.arrears();
    if (this.#outage && waiting > 0) this.report('ledger rows still wait', { rows: waiting });
    while (this.#working) await this.#working;
    if (this.#outage && !this.#storeIsBusy) this.#working = this.#drain(this.#recover(this.#outage));
    while (this.#working) await this.#working;
    this.#closed = true;
    const left = this.arrears().waiting;
    if (left > 0) this.report('ledger rows lost', { rows: left, reason: 'the process is ending' });
    if (!this.#storeIsBusy) await this.sink.close();
  }

  async #add(fields: RowFields): Promise<void> {
    const row = { at: Date.now(), fields };
    if (this.#outage || this.#closed) return this.#divert([row]);
    await new Promise<void>((done) => {
      this.#waiting.push({ ...row, done });
      this.#working ??= this.#drain();
    });
  }

  /**
   * Writes what waits, after an optional first step. Rows that come during a write form the next group, and each
   * group goes ahead of the backlog.
   */
  async #drain(first?: Promise<void>): Promise<void> {
    await first;
    while (this.#waiting.length > 0 || (this.backlog.size > 0 && !this.#outage)) {
      const group = this.#waiting;
      this.#waiting = [];
      if (this.#outage) this.#divert(group);
      else if (group.length > 0) await this.#writeGroup(group);
      for (const { done } of group) done();
      if (!this.#outage) await this.#writeLate();
    }
    this.#working = undefined;
  }

  async #writeGroup(group: readonly TimedFields[]): Promise<void> {
    const at = Date.now();
    const rows = group.map(({ fields }) => ({ at, fields }));
    const settled = (stored: number) => this.#keep(rows.slice(stored));
    if (!(await this.#write(rows, { chain: this.#chain, waiting: rows.length, settled }))) this.#print(rows);
  }

  async #writeLate(): Promise<boolean> {
    if (this.backlog.size === 0) return true;
    const rows = this.backlog.first(this.#lateRows);
    const settled = (stored: number) => this.backlog.drop(stored);
    const written = await this.#write(rows, { chain: this.#lateChain, waiting: 0, settled });
    this.#lateRows = written ? Math.min(this.#lateRows * 2, MOST_LATE_ROWS) : 1;
    return written;
  }

  /** A write that is given up can still succeed, and then settles itself. */
  #write(rows: readonly TimedFields[], write: Unsettled): Promise<boolean> {
    this.#unsettled = write;
    return this.#attempt(async () => {
      await write.chain.appendTimed(rows);
      this.#settle(write, rows.length);
    });
  }

  #settle(write: Unsettled, stored: number): void {
    this.#unsettled = undefined;
    write.settled(stored);
  }

  #tick(): void {
    if (this.#cap.summaryIsDue()) this.#summarize();
    if (this.#working || this.#storeIsBusy) return;
    this.#working = this.#drain(this.#outage ? this.#recover(this.#outage) : this.#look());
  }

  #summarize(): void {
    const summary = this.#cap.takeSummary();
    if (summary) void this.#add(summary);
  }

  /** Notices an outage while nothing is denied. */
  async #look(): Promise<void> {
    await this.#attempt(() => this.sink.check());
  }

  /** The proof that an outage is over is the row that records it. A late row goes first, or those could fill a disk. */
  async #recover(outage: Outage): Promise<void> {
    const write = this.#unsettled;
    if (write && !(await this.#attempt(async () => this.#settle(write, await write.chain.settle())))) return;
    if (!(await this.#writeLate())) return;
    const record = { kind: 'outage', ...outage } as const;
    const settled = (stored: number) => {
      outage.count -= stored * record.count;
      outage.lost -= stored * record.lost;
    };
    // A database that is away would leave this row unsettled, to be stored later with a time at which it was not true.
    if (this.sink.settlesByWriting && !(await this.#attempt(() => this.sink.check()))) return;
    if (!(await this.#write([{ at: Date.now(), fields: record }], { chain: this.#chain, waiting: 0, settled }))) return;
    this.#outage = undefined;
    const [count, lost] = [record.count + outage.count, record.lost + outage.lost];
    this.report('ledger writable again', { since: outage.since, rows_on_stderr: count, rows_lost: lost });
    if (outage.count > 0) void this.#add({ kind: 'outage', ...outage });
  }

  /** Whether a call on the store succeeded in time. If not, an outage has begun or goes on. */
  async #attempt(call: () => Promise<void>): Promise<boolean> {
    this.#storeIsBusy = true;
    const settled = call().finally(() => {
      this.#storeIsBusy = false;
    });
    try {
      if (!(await doneWithin(settled, DEADLINE_MS))) throw new Error(`no answer within ${DEADLINE_MS} ms`);
      return true;
    } catch (error) {
      const reason = clip((error as Error).message);
      if (!this.#outage) this.report('ledger unwritable', { reason });
      this.#outage ??= { since: new Date().toISOString(), count: 0, lost: 0, reason };
      this.#outage.reason = reason;
      return false;
    }
  }

  #divert(rows: readonly TimedFields[]): void {
    this.#print(rows);
    this.#keep(rows);
  }

  #print(rows: readonly TimedFields[]): void {
    if (this.#outage) this.#outage.count += rows.length;
    for (const { at, fields } of rows) {
      this.report('ledger row not stored', { row: { v: FORMAT, at: new Date(at).toISOString(), ...fields } });
    }
  }

  #keep(rows: readonly TimedFields[]): void {
    const lost = this.backlog.add(rows);
    this.#lost += lost;
    if (!this.#outage || lost === 0) return;
    if (this.#outage.lost === 0) this.report('ledger rows lost', { reason: 'too many wait: keep stderr' });
    this.#outage.lost += lost;
  }
}
