import { Denial } from '../denial.ts';
import type { Policy } from '../policy/policy.ts';
import type { Caller } from './caller.ts';
import type { Grants } from './grants.ts';
import { narrow, reach } from './graph.ts';
import { Slice } from './slice.ts';

declare const scoped: unique symbol;

/**
 * The only input that authorization accepts. The brand keeps other code from writing one: it comes from
 * {@link tenantPrincipal} or from `operator.ts`, with the request's scope already applied.
 */
export interface Principal {
  readonly [scoped]: true;
  readonly kind: 'tenant' | 'guest' | 'operator';
  /** The label of its ledger rows. */
  readonly tenant: string;
  readonly classes: readonly string[];
  readonly slice: Slice;
}

/** Remembers slices, so that the graph is walked once for each subject, scope and state of the store. */
export interface SliceMemo {
  get(key: string): Slice | undefined;
  set(key: string, slice: Slice): void;
}

/**
 * Classes come from the token and rows from the binding. `scopes` are the request's own; the token's comes first,
 * so they can only narrow it.
 */
export function tenantPrincipal(
  caller: Pick<Caller, 'issuer' | 'subject' | 'classes' | 'scopePrefix'>,
  scopes: readonly string[],
  policy: Policy,
  grants: Grants,
  memo?: SliceMemo,
): Principal | Denial {
  const classes = policy.classes.filter((name) => caller.classes.includes(name));
  if (classes.length === 0) {
    return new Denial('no-class', { expected: policy.classes.join(' '), got: caller.classes.join(' ') });
  }
  const binding = grants.binding(caller.issuer, caller.subject);
  if (!binding) return new Denial('unbound');

  const allScopes = caller.scopePrefix === undefined ? scopes : [caller.scopePrefix, ...scopes];
  const key = JSON.stringify([grants.version, caller.issuer, caller.subject, allScopes]);
  let slice = memo?.get(key);
  if (!slice) {
    slice = narrow(new Slice(reach(binding.grants, grants.roles)), allScopes, grants.roles);
    memo?.set(key, slice);
  }
  const kind = classes.length === 1 && classes[0] === policy.guest ? 'guest' : 'tenant';
  return { kind, tenant: binding.tenant, classes: classes as readonly string[], slice } as Principal;
}
