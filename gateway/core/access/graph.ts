import { branchesOver, type Grant } from './names.ts';
import { Slice } from './slice.ts';

/** The role grants in force, indexed so that finding those of one branch does not read the rest. */
export class RoleGrants {
  readonly #grants = new Map<string, readonly Grant[]>();
  readonly #subjectsUnder = new Map<string, Set<string>>();

  set(subject: string, grants: readonly Grant[]): void {
    this.#grants.set(subject, grants);
    for (const branch of branchesOver(subject)) {
      this.#subjectsUnder.set(branch, (this.#subjectsUnder.get(branch) ?? new Set<string>()).add(subject));
    }
  }

  delete(subject: string): void {
    this.#grants.delete(subject);
    for (const branch of branchesOver(subject)) this.#subjectsUnder.get(branch)?.delete(subject);
  }

  /** Every role grant whose subject lies above or under `branch`, or is it. */
  *around(branch: string): Iterable<readonly [subject: string, grants: readonly Grant[]]> {
    for (const subject of [...branchesOver(branch).slice(0, -1), ...(this.#subjectsUnder.get(branch) ?? [])]) {
      const grants = this.#grants.get(subject);
      if (grants) yield [subject, grants];
    }
  }
}

/** A grant that was reached, and how: `via` is absent for the ones that the walk started from. */
export interface Reached extends Grant {
  readonly via?: { readonly role: string; readonly from: Reached };
}

/** Follows role grants from every branch held at `admin`, shortest chains first. */
export function reach(start: readonly Grant[], roles: RoleGrants): Reached[] {
  const reached: Reached[] = [...start];
  const expanded = new Set<string>();
  const followed = new Set<string>();
  for (const from of reached) {
    if (from.capability !== 'admin' || !from.name.endsWith('/') || expanded.has(from.name)) continue;
    expanded.add(from.name);
    for (const [role, grants] of roles.around(from.name)) {
      if (followed.has(role)) continue;
      followed.add(role);
      for (const grant of grants) reached.push({ ...grant, via: { role, from } });
    }
  }
  return reached;
}

/** The grants that were followed to one, the first first. */
export function chainTo(last: Reached | undefined): Reached[] {
  const chain = [];
  for (let grant = last; grant; grant = grant.via?.from) chain.push(grant);
  return chain.reverse();
}

/** Narrows a slice by each scope in turn. A scope is a branch or a stream, and only ever removes authority. */
export function narrow(slice: Slice, scopes: readonly string[], roles: RoleGrants): Slice {
  return scopes.reduce((held, name) => {
    const scope: Grant[] = [{ name, capability: 'admin' }];
    const overlap = held.intersect(new Slice(scope));
    // Following the role grants of a branch that the caller does not touch would tell it that the branch exists.
    return overlap.size === 0 ? overlap : held.intersect(new Slice(reach(scope, roles)));
  }, slice);
}
