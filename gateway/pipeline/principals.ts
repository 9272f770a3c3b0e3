import { LRUCache } from 'lru-cache';
import type { BindingStore } from '../bindings/binding-store.ts';
import type { Caller } from '../rules/caller.ts';
import { Denial } from '../rules/denial.ts';
import type { Policy } from '../rules/policy.ts';
import { tenantPrincipal } from '../rules/principal.ts';
import type { Slice } from '../rules/slice.ts';
import type { Identity } from './visit.ts';

/** About 100 bytes each. */
const CACHED_NAMES = 500_000;
const NAME_BYTES = 100;

/** Gives the callers of `serve` their principals. */
export class Principals {
  readonly #store: BindingStore;
  readonly #slices = new LRUCache<string, Slice>({
    maxSize: CACHED_NAMES,
    // The key holds the scope, whose length the caller chooses.
    sizeCalculation: (slice, key) => slice.size + 8 + Math.floor(key.length / NAME_BYTES),
  });

  constructor(store: BindingStore) {
    this.#store = store;
  }

  identify(caller: Caller, scopes: readonly string[], policy: Policy): Identity {
    const { issuer, subject, sub, actor, expiresAt } = caller;
    const principal = async () => {
      const grants = await this.#store.current();
      return grants instanceof Denial ? grants : tenantPrincipal(caller, scopes, policy, grants, this.#slices);
    };
    return { issuer, subject, sub, actor, expiresAt, principal };
  }
}
