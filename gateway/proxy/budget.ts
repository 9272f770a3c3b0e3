import { Denial, Rejection } from '../core/denial.ts';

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
  readonly #byHolder = new Map<string, number>();
  #held = 0;

  constructor(private readonly limit: number) {}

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
        if (more > 0 && share > this.limit - this.#held - more) {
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

/** An answer's body under the size limit and the budget. Once it has been read to its end, it can be read again. */
export class HeldBody implements AsyncIterable<Buffer> {
  readonly #source: AsyncIterator<Buffer>;
  readonly chunks: Buffer[] = [];
  #bytes = 0;

  constructor(
    source: AsyncIterable<Buffer>,
    private readonly limit: number,
    private readonly lease: Lease,
  ) {
    this.#source = source[Symbol.asyncIterator]();
  }

  // An async generator would cost several promises for each chunk.
  [Symbol.asyncIterator](): AsyncIterator<Buffer> {
    const source = this.#source;
    let at = 0;
    const next = () => {
      const value = this.chunks[at++];
      return value ? Promise.resolve({ value }) : source.next().then(this.#charge);
    };
    return { next, return: source.return?.bind(source) };
  }

  readonly #charge = (step: IteratorResult<Buffer>) => {
    if (step.done) return step;
    this.#bytes += step.value.length;
    if (this.#bytes > this.limit) {
      throw new Denial('response-too-large', { reason: `the body is larger than ${this.limit} bytes` });
    }
    this.lease.hold(this.#bytes);
    this.chunks.push(step.value);
    return step;
  };
}
