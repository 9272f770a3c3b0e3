import type { RoleGrants } from '../../core/access/graph.ts';
import { headAfter, NO_ROWS } from './chain.ts';
import { GrantTable } from './grant-table.ts';
import { isInForce } from './read-rows.ts';
import { type Change, type Holder, holderKey, type Row } from './row.ts';

/** What a writer decides by: the latest row of every holder that has ever had one. */
export class Holdings {
  head = NO_ROWS;
  readonly #latest = new Map<string, Row>();
  readonly #emptiedOf = new Map<string, readonly string[]>();
  readonly #roles = new GrantTable();

  /** By {@link holderKey}. */
  get byKey(): ReadonlyMap<string, Row> {
    return this.#latest;
  }

  /** Takes the rows that follow `head`. */
  add(rows: readonly Row[]): this {
    for (const row of rows) {
      const key = holderKey(row);
      if (row.action === 'clear') this.#emptiedOf.set(key, this.lastStreams(row));
      else this.#emptiedOf.delete(key);
      this.#latest.set(key, row);
      if (row.kind === 'role-grant') this.#roles.take(row);
    }
    this.head = headAfter(rows, this.head);
    return this;
  }

  latest(holder: Holder): Row | undefined {
    return this.#latest.get(holderKey(holder));
  }

  inForce(holder: Holder, now: number): Row | undefined {
    const row = this.latest(holder);
    return row && isInForce(row, now) ? row : undefined;
  }

  /** What a holder has or, if it is kept with no streams, what it had before. */
  lastStreams(holder: Holder): readonly string[] {
    const key = holderKey(holder);
    return this.#emptiedOf.get(key) ?? this.#latest.get(key)?.streams ?? [];
  }

  /** The role grants in force at `now`, as they would be after `unwritten`. */
  roles(now: number, unwritten: readonly Change[] = []): RoleGrants {
    if (!unwritten.some(({ kind }) => kind === 'role-grant')) return this.#roles.expire(now).roles;
    const table = new GrantTable();
    for (const change of [...this.#latest.values(), ...unwritten]) if (change.kind === 'role-grant') table.take(change);
    return table.expire(now).roles;
  }
}
