import { narrow, type RoleGrants } from './access/graph.ts';
import { EVERYTHING } from './access/names.ts';
import type { Principal } from './access/principal.ts';
import { Slice } from './access/slice.ts';
import type { Policy } from './policy/policy.ts';

// Nothing that `rowfence serve` loads may import this file.

/** The principal of `rowfence stdio`: every class and every row, less what `scopes` take away. */
export function stdioOperator(policy: Policy, scopes: readonly string[], roles: RoleGrants): Principal {
  return operator('operator:stdio', policy, scopes, roles);
}

/** The principal of `rowfence console`, scoped by its tenant selector. */
export function consoleOperator(policy: Policy, scopes: readonly string[], roles: RoleGrants): Principal {
  return operator('operator:console', policy, scopes, roles);
}

function operator(tenant: string, policy: Policy, scopes: readonly string[], roles: RoleGrants): Principal {
  const slice = narrow(new Slice([{ name: EVERYTHING, capability: 'admin' }]), scopes, roles);
  return { kind: 'operator', tenant, classes: policy.classes, slice } as Principal;
}
