import { Denial, Rejection } from '../core/denial.ts';
import { NO_PAUSE, STEP_LENGTH } from '../core/work.ts';
import { type Placed, Roster } from './roster.ts';

export const NO_BYTES = new Rejection(503, 'Too many bytes are in flight for this caller. Try again shortly.');
export const NO_FILES = new Rejection(
  503,
  'Too many calls and streams are open for this caller. Close some, or try again shortly.',
);

/** For what a look-up throws. Only a row that exists takes room, so a 503 would tell it from a missing one. */
export function hideShortage(thrown: unknown): never {
  if (thrown !== NO_BYTES) throw thrown;
  throw new Denial('owner-not-held', { reason: 'the look-up had no room under "limits.buffered_bytes"' });
}

/** One body's part of the buffer budget. */
export interface Lease {
  /** Sets how many bytes it holds now. Throws a 503 if there is no room, and its tenant holds the most. */
  hold(bytes: number): void;
}

/** What one request holds of a budget. */
export interface Claim extends Placed {
  holder: string;
  amount: number;
  /** Higher for one that began to hold later. The budget sets it. */
  order: number;
  /** Ends the request, to make room for a tenant who holds less. */
  readonly evict?: (refusal: Rejection) => void;
}

interface Holding {
  amount: number;
  readonly claims: Roster<Claim>;
}

/** Shares memory, or open files. A tenant may take all that is free. Past that, the one who holds the most is refused. */
export class Budget {
  readonly #holdings = new Map<string, Holding>();
  #held = 0;
  #claimed = 0;

  constructor(
    readonly limit: number,
    private readonly refusal: Rejection,
  ) {}

  get held(): number {
    return this.#held;
  }

  /** For what belongs to no one request, and so cannot be ended to make room. */
  lease(holder: string): Lease {
    const claim = { holder, amount: 0, place: -1, order: 0 };
    return { hold: (bytes) => this.set(claim, holder, bytes) };
  }

  /** Changes a claim, or throws the refusal. */
  set(claim: Claim, holder: string, amount: number): void {
    if (holder !== claim.holder) this.#move(claim, holder);
    const more = amount - claim.amount;
    while (more > 0 && this.#held + more > this.limit) {
      const most = largest(this.#holdings.values());
      const own = (this.#holdings.get(holder)?.amount ?? 0) + more;
      const evicted =
        most && most.amount > own
          ? largest(
              most.claims
                .all()
                .filter(({ evict }) => evict)
                .sort((a, b) => a.order - b.order),
            )
          : undefined;
      if (!evicted) throw this.refusal;
      this.#put(evicted, 0);
      evicted.evict?.(this.refusal);
    }
    this.#put(claim, amount);
  }

  #move(claim: Claim, holder: string): void {
    const { amount } = claim;
    this.#put(claim, 0);
    claim.holder = holder;
    this.#put(claim, amount);
  }

  #put(claim: Claim, amount: number): void {
    const { holder } = claim;
    const more = amount - claim.amount;
    claim.amount = amount;
    if (more === 0) return;
    this.#held += more;
    let holding = this.#holdings.get(holder);
    if (!holding) {
      holding = { amount: 0, claims: new Roster() };
      this.#holdings.set(holder, holding);
    }
    if (claim.place === -1) claim.order = ++this.#claimed;
    holding.amount += more;
    if (amount > 0) holding.claims.add(claim);
    else holding.claims.delete(claim);
    if (holding.claims.size === 0) this.#holdings.delete(holder);
  }
}

/** Of equals, the latest. */
function largest<T extends { readonly amount: number }>(all: Iterable<T>): T | undefined {
  let found: T | undefined;
  for (const each of all) if (each.amount >= (found?.amount ?? 0)) found = each;
  return found;
}

/** An answer's body under the size limit and the budget. Once it has been read to its end, it can be read again. */
export class HeldBody implements AsyncIterable<Buffer> {
  readonly #source: AsyncIterator<Buffer>;
  readonly chunks: Buffer[] = [];
  #bytes = 0;

  constructor(
    source: AsyncIterable<Buffer>,
    private readonly limit: number,
    readonly lease: Lease,
    private readonly pause = NO_PAUSE,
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
    const turn = this.#bytes > STEP_LENGTH && this.pause();
    return turn ? turn.then(() => step) : step;
  };
}
