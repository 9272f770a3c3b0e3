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

  /** Past a cap only the tenant's own process gives way, so that nobody can end another tenant's session. */
  start(terms: Omit<Terms, 'after' | 'idleMs' | 'onEnd'>): Conversation {
    const { tenant, session } = terms;
    const { idleMs, maxProcesses, maxPerTenant } = this.caps;
    const own = this.of(tenant);
    if (own.length >= maxPerTenant || this.#running >= maxProcesses) {
      const [longestIdle] = own.filter(({ isIdle }) => isIdle).sort((a, b) => a.usedAt - b.usedAt);
      if (!longestIdle) throw new RateLimited('No more processes can be started just now. Try again shortly.');
      void longestIdle.end('it gave way to another of its tenant');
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

  async close(): Promise<void> {
    for (const tenant of [...this.#byTenant.keys()]) {
      for (const each of this.of(tenant)) void each.end('the gateway is stopping');
    }
    await Promise.all(this.#leaving.keys());
  }
}
