import type { Report, Settings } from '../../config/settings.ts';
import { SEGMENT_AGE_MS } from './chain.ts';
import { withLedgerStore } from './open-ledger.ts';
import { type PruneFields, pruneStore, recordPrune, UnrecordedPrune } from './prune.ts';
import { clip } from './row.ts';

export const PRUNE_EVERY_MS = 15 * 60_000;
export const RETRY_MS = 30_000;

/** Holds the ledger to `ledger.keep`. Any number of processes may do so at once. Without that key it does nothing. */
export class Retention {
  #failure: string | undefined;
  /** The row of a prune that a full disk had no room for. */
  #owed: PruneFields | undefined;
  #timer: NodeJS.Timeout | undefined;
  #closed = false;

  constructor(
    private readonly settings: Settings,
    private readonly report: Report,
  ) {}

  /** Finds out whether it has the right to prune, and drops nothing yet. */
  static async open(settings: Settings, report: Report): Promise<Retention> {
    const retention = new Retention(settings, report);
    if (settings.ledger.keepMs === undefined) return retention;
    await withLedgerStore(settings, (store) => store.checkRemoval()).catch((error) => retention.#fail(error));
    return retention;
  }

  /** Prunes now, and from then on. Resolves after the first time, and never rejects. */
  async start(): Promise<void> {
    const { keepMs } = this.settings.ledger;
    if (keepMs === undefined) return;
    try {
      await this.#prune(keepMs);
      this.#failure = undefined;
    } catch (error) {
      if (error instanceof UnrecordedPrune) this.#owed = error.fields;
      const previous = this.#failure;
      if (this.#fail(error as Error) !== previous) this.report('ledger not pruned', { reason: this.#failure });
    }
    if (!this.#closed) this.#timer = setTimeout(() => this.start(), this.#failure ? RETRY_MS : PRUNE_EVERY_MS).unref();
  }

  /** Why the last attempt failed, if it did. */
  problem(): string | undefined {
    return this.#failure && `"ledger.keep" cannot be applied: ${this.#failure}`;
  }

  /** A prune that is under way is not awaited: it may be cut short at any point. */
  close(): void {
    this.#closed = true;
    clearTimeout(this.#timer);
  }

  async #prune(keepMs: number): Promise<void> {
    const { settings } = this;
    await withLedgerStore(settings, async (store) => {
      await store.checkRemoval();
      await store.alone(async (storeTime) => {
        // One replica whose clock is ahead must not empty the ledger of all.
        const oldest = Math.max(0, Math.min(Date.now(), storeTime) - keepMs);
        // In whole hours, so that the first process to come drops all that is due, and one row records it.
        const { before, segments } = await pruneStore(settings, store, oldest - (oldest % SEGMENT_AGE_MS));
        if (segments.length > 0) this.report('ledger pruned', { before, segments: segments.length });
      });
    });
    if (this.#owed && !(await recordPrune(settings, this.#owed))) throw new UnrecordedPrune(this.#owed);
    this.#owed = undefined;
  }

  #fail({ message }: Error): string {
    this.#failure = clip(message);
    return this.#failure;
  }
}
