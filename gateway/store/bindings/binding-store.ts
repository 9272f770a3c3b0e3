import type { Grants } from '../../core/access/principal.ts';
import { Denial } from '../../core/denial.ts';

/** The serving side of the binding store. It needs only public keys. */
export interface BindingStore {
  /**
   * The grants in force, including every row acknowledged before this call began, or a `store-unusable` denial.
   * It is called on every request and never rejects.
   */
  current(): Promise<Grants | Denial>;
  /** The last row verified; `rows` is 0 and `hash` empty while there is none. */
  head(): { readonly rows: number; readonly hash: string };
  /** Why a database could not be asked the last time, if it could not. */
  away?(): string | undefined;
  close(): Promise<void>;
}

/** Reading a damaged store again and again may take a tenth of the time. */
const REST_FACTOR = 9;

/** What reading the store found. */
export interface Verdict {
  readonly denial: Denial | undefined;
  /** Until when it holds if the store looks unchanged. A denial lapses, since the repair may be a key or a mount. */
  readonly until: number;
}

export function unusable(error: unknown): Denial {
  return new Denial('store-unusable', { reason: error instanceof Error ? error.message : String(error) });
}

export const SOUND: Verdict = { denial: undefined, until: Number.POSITIVE_INFINITY };

export function holds(verdict: Verdict): boolean {
  return verdict === SOUND || performance.now() < verdict.until;
}

/** The verdict of a read that began at `began`, by `performance.now()`, and has just failed. */
export function failed(error: unknown, began: number): Verdict {
  const now = performance.now();
  return { denial: unusable(error), until: now + (now - began) * REST_FACTOR };
}
