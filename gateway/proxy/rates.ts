import { LRUCache } from 'lru-cache';
import type { RateSettings, TenantLimits } from '../config/rate-schema.ts';
import type { Caller, Principal } from '../core/access/principal.ts';
import type { Asked } from '../core/call.ts';
import { Denial, RateLimited, UpstreamFailure } from '../core/denial.ts';
import type { Rate } from '../core/policy/policy.ts';
import type { Identity } from '../identity/principals.ts';
import type { Count, OpenCounts } from '../store/counts/counts.ts';

/** Other processes forget a call in progress within this time, so that one that dies leaves no tenant locked out. */
const CONCURRENT_WINDOW = { customDuration: 60 };
/** A call that ends this close to the window's end is not taken off, or it might come off the next window. */
const MARGIN_MS = 1000;
const SPENT_KEYS = 100_000;

/** The caller is told the same whichever limit it met. */
export class OverLimit extends RateLimited {
  constructor(
    readonly limit: keyof TenantLimits | 'tool',
    waitMs: number,
  ) {
    super('Too many requests. Try again later.', waitMs / 1000);
  }
}

/** A request that was let in. */
export interface Admitted {
  /** Counts a denial. Nothing waits for it, so it takes no part in the denial's timing. */
  refused(thrown: unknown): void;
  leave(): void;
}

/** The limits of each tenant. They go by who calls and by the tool's name, and never by arguments or rows. */
export class Rates {
  readonly #running = new Map<string, number>();
  /** Limits that are used up, until their windows end. A flood past one costs the shared counts nothing. */
  readonly #spent = new LRUCache<string, OverLimit['limit']>({ max: SPENT_KEYS });

  constructor(
    private readonly settings: RateSettings | undefined,
    private readonly counts: OpenCounts,
  ) {}

  /** What counts a request to this server, and throws if it is one too many. It gives nothing where no limit applies. */
  of(server: string | undefined) {
    return ({ caller }: Identity, principal: Principal | Denial, call: Asked, isMcp: boolean) =>
      caller && (this.settings || call.targets?.some(({ rule }) => rule.rate))
        ? this.#limit(caller, principal, call, { server, isMcp })
        : undefined;
  }

  #limit(
    caller: Pick<Caller, 'issuer' | 'subject'>,
    principal: Principal | Denial,
    call: Asked,
    where: { readonly isMcp: boolean; readonly server: string | undefined },
  ): Promise<Admitted> | undefined {
    const isBound = !(principal instanceof Denial);
    const limits = (isBound ? this.settings?.tenants.get(principal.tenant) : undefined) ?? this.settings;
    // A subject with no binding must not use up the limits of a tenant that has its name.
    const holder = isBound ? `=${principal.tenant}` : JSON.stringify([caller.issuer, caller.subject]);
    const counted: [OverLimit['limit'], string, Rate][] = limits?.calls
      ? [['calls', `calls ${holder}`, limits.calls]]
      : [];
    for (const { rule } of call.targets ?? []) {
      // A 429 must not show a caller a tool that its classes hide.
      if (!rule.rate || !isBound || !rule.classes.every((name) => principal.classes.includes(name))) continue;
      const key = JSON.stringify([where.server, rule.kind, rule.name, rule.rate, holder]);
      if (!counted.some((each) => each[1] === key)) counted.push(['tool', key, rule.rate]);
    }
    const concurrent = !where.isMcp || takesPlace(call) ? limits?.concurrent : undefined;
    if (counted.length === 0 && !limits?.denials && !concurrent) return undefined;
    return this.#admit(holder, counted, limits?.denials, concurrent);
  }

  async #admit(holder: string, counted: [OverLimit['limit'], string, Rate][], denials?: Rate, concurrent?: number) {
    const { counts } = this;
    const brake = `denials ${holder}`;
    this.#requireUnspent(brake);
    for (const [, key] of counted) this.#requireUnspent(key);
    if (denials) this.#judge('denials', brake, await counts.get(brake), denials.count - 1);
    for (const [limit, key, { count, seconds }] of counted) {
      this.#judge(limit, key, await counts.penalty(key, 1, { customDuration: seconds }), count);
    }
    return {
      leave: concurrent ? await this.#enter(holder, concurrent) : () => {},
      refused(thrown: unknown) {
        // The caller is told that an upstream's failure is none, so to leave those out shows it nothing.
        const isDenial =
          thrown instanceof UpstreamFailure ? false : thrown instanceof Denial || thrown instanceof Error;
        if (denials && isDenial) void counts.penalty(brake, 1, { customDuration: denials.seconds });
      },
    };
  }

  #requireUnspent(key: string): void {
    const limit = this.#spent.get(key);
    if (limit) throw new OverLimit(limit, this.#spent.getRemainingTTL(key));
  }

  #judge(limit: OverLimit['limit'], key: string, count: Count | null, most: number): void {
    if (!count || count.consumedPoints <= most || count.msBeforeNext <= 0) return;
    this.#spent.set(key, limit, { ttl: count.msBeforeNext });
    throw new OverLimit(limit, count.msBeforeNext);
  }

  /** Takes a place among the holder's calls in progress, and gives what frees it. */
  async #enter(holder: string, most: number): Promise<() => void> {
    const change = (by: number) => {
      const running = (this.#running.get(holder) ?? 0) + by;
      if (running > 0) this.#running.set(holder, running);
      else this.#running.delete(holder);
    };
    if ((this.#running.get(holder) ?? 0) >= most) throw new OverLimit('concurrent', 0);
    change(1);
    if (!this.counts.isShared) return () => change(-1);

    const key = `concurrent ${holder}`;
    const { consumedPoints, msBeforeNext } = await this.counts.penalty(key, 1, CONCURRENT_WINDOW);
    const windowEnd = performance.now() + msBeforeNext - MARGIN_MS;
    const leave = () => {
      change(-1);
      if (performance.now() < windowEnd) void this.counts.penalty(key, -1, CONCURRENT_WINDOW);
    };
    // Within the margin the count still holds calls that have ended, so only this process's own can refuse one.
    if (consumedPoints <= most || msBeforeNext <= MARGIN_MS) return leave;
    leave();
    throw new OverLimit('concurrent', 0);
  }
}

/**
 * A call in progress may be waiting for a cancellation or an answer from its client, and a listener never ends.
 * A request is still one without its id: it is judged, and its look-ups are made.
 */
function takesPlace({ id, message }: Asked): boolean {
  const method = message?.method;
  if (method === undefined || method === 'subscriptions/listen') return false;
  return id !== undefined || !method.startsWith('notifications/');
}
