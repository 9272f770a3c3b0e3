import type { Report } from '../../config/settings.ts';
import { doneWithin } from '../waiting.ts';
import { AnonymousCap } from './anonymous-cap.ts';
import { Chain, type Sink } from './chain.ts';
import type { Ledger, LedgerEntry } from './ledger.ts';
import { clip, denialFields, FORMAT, type RowFields } from './row.ts';

/** How long the store may take before it counts as hung. */
const DEADLINE_MS = 2000;
const PROBE_EVERY_MS = 500;

interface Outage {
  readonly since: string;
  reason: string;
  /** The rows that went to stderr. */
  count: number;
}

/** Syncs rows in groups, one group at a time, and sends them to stderr while the store is unwritable. */
export class LedgerWriter implements Ledger {
  readonly #chain: Chain;
  readonly #cap = new AnonymousCap();
  readonly #timer = setInterval(() => this.#tick(), PROBE_EVERY_MS).unref();
  #waiting: { readonly fields: RowFields; readonly done: () => void }[] = [];
  #working: Promise<void> | undefined;
  /** A call on the store has not come back. No other starts, or a hung disk would take all of Node's threads. */
  #storeIsBusy = false;
  #outage: Outage | undefined;
  #closed = false;

  constructor(
    private readonly sink: Sink,
    private readonly report: Report,
  ) {
    this.#chain = new Chain(sink);
  }

  async append(entry: LedgerEntry): Promise<void> {
    if (entry.caller !== undefined || this.#cap.admit(entry.cause)) await this.#add(denialFields(entry));
  }

  problem(): string | undefined {
    return this.#outage && `The ledger cannot be written: ${this.#outage.reason}`;
  }

  async close(): Promise<void> {
    if (this.#closed) return;
    clearInterval(this.#timer);
    this.#summarize();
    while (this.#working) await this.#working;
    this.#closed = true;
    if (!this.#storeIsBusy) await this.sink.close();
  }

  async #add(fields: RowFields): Promise<void> {
    if (this.#outage || this.#closed) return this.#divert(fields);
    await new Promise<void>((done) => {
      this.#waiting.push({ fields, done });
      this.#working ??= this.#drain();
    });
  }

  /** Writes what waits, after an optional first step. Rows that come during a write form the next group. */
  async #drain(first?: Promise<void>): Promise<void> {
    await first;
    while (this.#waiting.length > 0) {
      const group = this.#waiting;
      this.#waiting = [];
      const rows = group.map(({ fields }) => fields);
      const written = !this.#outage && (await this.#attempt(() => this.#chain.append(rows)));
      for (const { fields, done } of group) {
        if (!written) this.#divert(fields);
        done();
      }
    }
    this.#working = undefined;
  }

  #tick(): void {
    if (this.#cap.summaryIsDue()) this.#summarize();
    if (!this.#working && !this.#storeIsBusy) this.#working = this.#drain(this.#probe());
  }

  #summarize(): void {
    const summary = this.#cap.takeSummary();
    if (summary) void this.#add(summary);
  }

  /** Notices an outage while nothing is denied. During one, the proof that it is over is the row that records it. */
  async #probe(): Promise<void> {
    const outage = this.#outage;
    if (!outage) {
      await this.#attempt(() => this.sink.check());
      return;
    }
    const record = { kind: 'outage', ...outage } as const;
    if (!(await this.#attempt(() => this.#chain.append([record])))) return;
    this.#outage = undefined;
    this.report('ledger writable again', { since: outage.since, rows_on_stderr: outage.count });
    const divertedMeanwhile = outage.count - record.count;
    if (divertedMeanwhile > 0) void this.#add({ ...record, count: divertedMeanwhile });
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
      this.#outage ??= { since: new Date().toISOString(), count: 0, reason };
      this.#outage.reason = reason;
      return false;
    }
  }

  #divert(fields: RowFields): void {
    if (this.#outage) this.#outage.count += 1;
    this.report('ledger row not stored', { row: { v: FORMAT, at: new Date().toISOString(), ...fields } });
  }
}
