import { RoleGrants } from '../../core/access/graph.ts';
import type { Binding, Grants } from '../../core/access/principal.ts';
import { type Head, headAfter, NO_ROWS } from './chain.ts';
import { type Change, grantsOf, type Holder, holderKey, type Row } from './row.ts';

/** The grants in force after a chain of verified rows, kept up to date in place. */
export class GrantTable implements Grants {
  version = 0;
  head: Head = NO_ROWS;
  readonly roles = new RoleGrants();
  readonly #bindings = new Map<string | undefined, Map<string, Binding>>();
  readonly #expiring = new Map<string, Holder & { readonly at: number }>();
  #nextExpiry = Number.POSITIVE_INFINITY;

  binding(issuer: string, subject: string): Binding | undefined {
    return this.#bindings.get(issuer)?.get(subject);
  }

  /** Takes the rows that follow `head`. */
  add(rows: readonly Row[]): void {
    for (const row of rows) this.take(row);
    this.head = headAfter(rows, this.head);
  }

  /** Takes one change, which need not have been written. */
  take(change: Change): void {
    this.#remove(change);
    if (change.action !== 'revoke') this.#put(change);
    this.version++;
  }

  /** Drops what has expired by `now`. Until something has, it costs one comparison. */
  expire(now: number): this {
    if (now < this.#nextExpiry) return this;
    this.#nextExpiry = Number.POSITIVE_INFINITY;
    for (const holder of this.#expiring.values()) {
      if (holder.at <= now) this.#remove(holder);
      else this.#nextExpiry = Math.min(this.#nextExpiry, holder.at);
    }
    this.version++;
    return this;
  }

  #put(row: Change): void {
    const { kind, issuer, subject, tenant = subject } = row;
    const grants = grantsOf(row);
    if (kind === 'role-grant') this.roles.set(subject, grants);
    else this.#bindings.set(issuer, (this.#bindings.get(issuer) ?? new Map()).set(subject, { tenant, grants }));
    if (row.expires === undefined) return;
    const at = Date.parse(row.expires);
    this.#expiring.set(holderKey(row), { kind, issuer, subject, at });
    this.#nextExpiry = Math.min(this.#nextExpiry, at);
  }

  #remove(holder: Holder): void {
    if (holder.kind === 'role-grant') this.roles.delete(holder.subject);
    else this.#bindings.get(holder.issuer)?.delete(holder.subject);
    if (this.#expiring.size > 0) this.#expiring.delete(holderKey(holder));
  }
}
