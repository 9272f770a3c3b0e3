import { chainTo, type Reached, type RoleGrants, reach } from '../../core/access/graph.ts';
import {
  branchesOver,
  CAPABILITIES,
  type Capability,
  EVERYTHING,
  formatGrant,
  type Grant,
} from '../../core/access/names.ts';
import { Slice } from '../../core/access/slice.ts';

/** How one name is held: the binding's own grant, then each role grant that was followed. */
export interface Chain extends Grant {
  readonly steps: readonly { readonly through: string; readonly grant: string }[];
}

/** For each name of a slice, at its highest capability, the shortest chain of grants that leads to it. */
export function chainsOf(slice: Slice, bound: readonly Grant[], roles: RoleGrants): Chain[] {
  const held = new Map<string, Capability>();
  for (const capability of CAPABILITIES) for (const name of slice.names(capability)) held.set(name, capability);
  const byName = new Map<string, Reached[]>();
  for (const grant of reach(bound, roles)) byName.get(grant.name)?.push(grant) ?? byName.set(grant.name, [grant]);
  return Array.from(held, ([name, capability]) => {
    const candidates = [name, ...branchesOver(name).reverse(), EVERYTHING].flatMap((over) => byName.get(over) ?? []);
    const source = candidates.find((grant) => new Slice([grant]).covers(name, capability));
    const steps = chainTo(source).map((step) => {
      return { through: step.via ? `role grant of ${step.via.role}` : 'binding', grant: formatGrant(step) };
    });
    return { name, capability, steps };
  });
}
