import { Rejection } from '../core/rejection.ts';

/** One request's share of the budget. */
export interface Lease {
  /** Sets how many bytes it holds now. Throws a 503 if that is more than its holder may have. */
  hold(bytes: number): void;
}

/**
 * Bounds the bytes of all held bodies together. A holder may have no more than it leaves free, so one alone gets
 * half, and there is always something left for the next.
 */
export class BufferBudget {
  readonly #limit: number;
  readonly #byHolder = new Map<string, number>();
  #held = 0;

  constructor(limit: number) {
    this.#limit = limit;
  }

  get held(): number {
    return this.#held;
  }

  lease(holder: string): Lease {
    let leased = 0;
    return {
      hold: (bytes) => {
        const more = bytes - leased;
        if (more === 0) return;
        const share = (this.#byHolder.get(holder) ?? 0) + more;
        if (more > 0 && share > this.#limit - this.#held - more) {
          throw new Rejection(503, 'Too many bytes are in flight for this caller. Try again shortly.');
        }
        if (share > 0) this.#byHolder.set(holder, share);
        else this.#byHolder.delete(holder);
        this.#held += more;
        leased = bytes;
      },
    };
  }
}
