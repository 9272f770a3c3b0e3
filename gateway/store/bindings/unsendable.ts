import { type RoleGrants, reach } from '../../core/access/graph.ts';
import { tenantPrincipal } from '../../core/access/principal.ts';
import { Denial } from '../../core/denial.ts';
import { type Rule, rulesOf } from '../../core/policy/policy.ts';
import type { Rulebook } from '../../core/policy/rulebook.ts';
import { admit, type Claim, NO_CALL } from '../../core/request/authorize.ts';
import type { Holdings } from './holdings.ts';
import { isInForce } from './read-rows.ts';
import { type Change, grantsOf, holderKey } from './row.ts';

const MOST_NAMED = 3;

/** Finds the bindings whose calls would be denied as `slice-not-sendable`, by asking the core to admit one. */
export class SliceCheck {
  /** One claim for each way in which the policy sends a slice, and what is called that way. */
  readonly #ways: { readonly claim: Claim; readonly names: string[] }[];

  constructor(
    readonly rulebook: Rulebook,
    private readonly server: string | undefined,
  ) {
    const { policy } = rulebook;
    const wayOf = ({ needs, rows, slice }: Pick<Rule, 'needs' | 'rows' | 'slice'>) =>
      JSON.stringify([needs, rows, { ...slice, pattern: String(slice.pattern) }]);
    const ways = new Map<string, { claim: Claim; names: string[] }>();
    for (const rule of rulesOf(policy)) {
      const way = ways.get(wayOf(rule)) ?? { claim: { uses: [{ rule, waived: [] }], named: [] }, names: [] };
      way.names.push(rule.name);
      ways.set(wayOf(rule), way);
    }
    const plain = wayOf({ needs: 'read', rows: 'upstream', slice: policy.slice });
    const lists = ways.get(plain) ?? { claim: NO_CALL, names: [] };
    lists.names.push("MCP's own requests");
    this.#ways = [...ways.set(plain, lists).values()];
  }

  /** One sentence for each reason why a call with no scope cannot carry this binding's slice. */
  warnings(binding: Change, roles: RoleGrants): string[] {
    const { issuer = '', subject, tenant = subject } = binding;
    const { policy } = this.rulebook;
    const grants = grantsOf(binding);
    const caller = { issuer, subject, classes: policy.classes, scopePrefix: undefined };
    const principal = tenantPrincipal(caller, [], policy, { version: 0, roles, binding: () => ({ tenant, grants }) });
    if (principal instanceof Denial) return [];
    const byReason = new Map<string, readonly string[]>();
    for (const { claim, names } of this.#ways) {
      const denial = admit(this.rulebook, principal, claim);
      if (!(denial instanceof Denial) || denial.cause !== 'slice-not-sendable') continue;
      const { reason, slug } = denial.detail;
      // A name that came by a role grant may be one that the reader of this has no right to see.
      const why = grants.some(({ name }) => name === slug) ? `${reason} (${slug})` : `${reason}`;
      byReason.set(why, byReason.get(why)?.concat(names) ?? names);
    }
    return Array.from(byReason, ([why, names]) => {
      const more = names.length > MOST_NAMED ? ` and ${names.length - MOST_NAMED} more` : '';
      return (
        `Its slice cannot be sent${to(this.server)}: ${why}. With no scope, these are denied as slice-not-sendable: ` +
        `${names.slice(0, MOST_NAMED).join(', ')}${more}. ` +
        'Grant fewer or other names, or change how the upstream takes them.'
      );
    });
  }
}

/** Stands in for the warnings of a policy that cannot be read. */
export function unchecked(server: string | undefined, why: string): string {
  return `Whether slices can be sent${to(server)} is not known, since the policy cannot be read. ${why}`;
}

function to(server: string | undefined): string {
  return server === undefined ? '' : ` to ${server}`;
}

/** The bindings in force whose slice `changes` shape: their own, and those that reach one of their role grants. */
export function shapedBy(changes: readonly Change[], held: Holdings, roles: RoleGrants, now: number): Change[] {
  const isBound = (change: Change) => change.kind === 'binding' && isInForce(change, now);
  const shaped = changes.filter(isBound);
  const changedRoles = new Set(changes.filter(({ kind }) => kind === 'role-grant').map(({ subject }) => subject));
  if (changedRoles.size === 0) return shaped;
  const changed = new Set(changes.map(holderKey));
  for (const [key, row] of held.byKey) {
    if (changed.has(key) || !isBound(row)) continue;
    if (reach(grantsOf(row), roles).some(({ via }) => via && changedRoles.has(via.role))) shaped.push(row);
  }
  return shaped;
}
