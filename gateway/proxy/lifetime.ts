import type { Principal } from '../core/access/principal.ts';
import { Denial } from '../core/denial.ts';
import type { BufferBudget, Lease } from './budget.ts';
import type { Sending } from './parts.ts';

/** Thrown to end a request with nothing more to say: its caller left, or its stream is to end quietly. */
export const STOPPED = Symbol('stopped');

/** What one request holds, and how it is ended early. Nothing here bears on what may leave. */
export class Lifetime {
  /** It is a stream that would never end by itself, so a shutdown does not wait for it. */
  standing = false;
  readonly #leases: Lease[] = [];
  #sending: Sending | undefined;
  #stopped = false;
  #draining = false;

  constructor(private readonly budget: BufferBudget) {}

  /** A share of the buffer budget, given back by {@link free}. Callers with no binding have one between them. */
  lease(holder: Principal | Denial): Lease {
    const lease = this.budget.lease(holder instanceof Denial ? '' : holder.tenant);
    this.#leases.push(lease);
    return lease;
  }

  free(): void {
    for (const lease of this.#leases) lease.hold(0);
  }

  /** Ties what is sent upstream to this request, so that it ends when the request does. */
  owns(sending: Sending): Sending {
    this.#sending = sending;
    if (this.#stopped) sending.abort(STOPPED);
    return sending;
  }

  stop(): void {
    this.#stopped = true;
    this.#sending?.abort(STOPPED);
  }

  becomesStanding(): void {
    this.standing = true;
    if (this.#draining) this.stop();
  }

  /** The gateway is shutting down: a call may finish, but a standing stream ends. */
  drain(): void {
    this.#draining = true;
    if (this.standing) this.stop();
  }
}
