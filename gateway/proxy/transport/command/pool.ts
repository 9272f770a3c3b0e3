import type { CommandUpstream } from '../../../config/settings.ts';
import { RateLimited } from '../../../core/denial.ts';
import type { Surroundings } from './child.ts';
import { Conversation, type Terms } from './conversation.ts';

/** One server's processes, under its caps. */
export class Pool {
  readonly #byTenant = new Map<string, Set<Conversation>>();
  readonly #bySession = new Map<string | undefined, Conversation>();
  /** Those that have been told to end, each with its tenant. */
  readonly #leaving = new Map<Promise<void>, string>();
  #running = 0;

  constructor(
    private readonly around: Surroundings,
    private readonly caps: Pick<CommandUpstream, 'idleMs' | 'maxProcesses' | 'maxPerTenant'>,
  ) {}

  get size(): number {
    return this.#running;
  }

  of(tenant: string): Conversation[] {
    return [...(this.#byTenant.get(tenant) ?? [])];
  }

  ofSession(session: string): Conversation | undefined {
    return this.#bySession.get(session);
  }

  start(terms: Omit<Terms, 'after' | 'idleMs' | 'onEnd'>): Conversation {
    const { tenant, session } = terms;
    const { idleMs, maxProcesses, maxPerTenant } = this.caps;
    const own = this.of(tenant);
    if (own.length >= maxPerTenant || this.#running >= maxProcesses) {
      const spare = longestIdle(own) ?? (own.length < maxPerTenant ? longestIdle(this.#beyondShare(own)) : undefined);
      if (!spare) throw new RateLimited('No more processes can be started just now. Try again shortly.');
      void spare.end('it gave way to another');
    }
    // The caps count a process until it has gone, and its successor may want its files.
    const isCrowded = this.#running + this.#leaving.size >= maxProcesses;
    const after = Promise.all(
      [...this.#leaving].flatMap(([gone, whose]) => (isCrowded || whose === tenant ? gone : [])),
    );
    const onEnd = (gone: Promise<void>) => {
      this.#running--;
      this.#bySession.delete(session);
      siblings.delete(started);
      if (siblings.size === 0) this.#byTenant.delete(tenant);
      this.#leaving.set(gone, tenant);
      void gone.then(() => this.#leaving.delete(gone));
    };
    const started = new Conversation(this.around, { ...terms, after, idleMs, onEnd });
    const siblings = this.#byTenant.get(tenant) ?? new Set();
    this.#byTenant.set(tenant, siblings.add(started));
    if (session) this.#bySession.set(session, started);
    this.#running++;
    return started;
  }

  /** Others' processes that may give way: one with no session, or of a tenant who would still have as many as the asker. */
  #beyondShare(own: readonly Conversation[]): Conversation[] {
    return [...this.#byTenant.values()].flatMap((theirs) =>
      [...theirs].filter(({ terms }) => !terms.session || theirs.size > own.length + 1),
    );
  }

  async close(): Promise<void> {
    for (const tenant of [...this.#byTenant.keys()]) {
      for (const each of this.of(tenant)) void each.end('the gateway is stopping');
    }
    await Promise.all(this.#leaving.keys());
  }
}

function longestIdle(some: readonly Conversation[]): Conversation | undefined {
  return some.filter(({ isIdle }) => isIdle).sort((a, b) => a.usedAt - b.usedAt)[0];
}
