import type { RowFields } from './row.ts';

export const ANONYMOUS_BURST = 200;
const ROWS_PER_SECOND = 1;
const SUMMARY_EVERY_MS = 60_000;

/** A token bucket for the rows of callers with no valid token, and a count of those that it turned away. */
export class AnonymousCap {
  #allowance = ANONYMOUS_BURST;
  #refilledAt = performance.now();
  #refused: { since: number; count: number; causes: Record<string, number> } | undefined;

  /** Whether this denial gets a row of its own. If not, it has been counted. */
  admit(cause: string): boolean {
    const now = performance.now();
    this.#allowance = Math.min(ANONYMOUS_BURST, this.#allowance + ((now - this.#refilledAt) / 1000) * ROWS_PER_SECOND);
    this.#refilledAt = now;
    if (this.#allowance >= 1) {
      this.#allowance -= 1;
      return true;
    }
    this.#refused ??= { since: Date.now(), count: 0, causes: {} };
    this.#refused.count += 1;
    this.#refused.causes[cause] = (this.#refused.causes[cause] ?? 0) + 1;
    return false;
  }

  summaryIsDue(): boolean {
    return this.#refused !== undefined && Date.now() - this.#refused.since >= SUMMARY_EVERY_MS;
  }

  /** The row that stands for the denials counted since the last one, if there were any. */
  takeSummary(): RowFields | undefined {
    const refused = this.#refused;
    this.#refused = undefined;
    return refused && { kind: 'summary', ...refused, since: new Date(refused.since).toISOString() };
  }
}
