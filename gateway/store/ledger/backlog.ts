import type { TimedFields } from './chain.ts';
import type { RowFields } from './row.ts';

/** What the rows that wait in one process may take. A usual row takes about 400 bytes. */
export const BACKLOG_BYTES = 32 * 1024 * 1024;
/** What a row takes beside its text. */
const OVERHEAD_BYTES = 96;

interface Held {
  readonly at: number;
  readonly tenant: string | null;
  /** As JSON, since a row's own strings can be slices that keep a whole request alive. */
  readonly text: string;
  readonly bytes: number;
}

/**
 * The rows that wait for the store to come back, oldest first. A tenant may hold no more than it leaves free, so a
 * flood from one leaves room for the rows of the others.
 */
export class Backlog {
  readonly #rows: Held[] = [];
  readonly #byTenant = new Map<string | null, number>();
  #bytes = 0;

  constructor(private readonly limit = BACKLOG_BYTES) {}

  get size(): number {
    return this.#rows.length;
  }

  /** Keeps the rows for which there is room, and gives the count of the others. */
  add(rows: readonly TimedFields[]): number {
    let refused = 0;
    for (const { at, fields } of rows) {
      const text = JSON.stringify(fields);
      const tenant = fields.kind === 'denial' ? fields.tenant : null;
      const bytes = OVERHEAD_BYTES + text.length * (Buffer.byteLength(text) === text.length ? 1 : 2);
      if ((this.#byTenant.get(tenant) ?? 0) + bytes > this.limit - this.#bytes - bytes) refused += 1;
      else this.#charge(this.#rows[this.#rows.push({ at, tenant, text, bytes }) - 1] as Held, 1);
    }
    return refused;
  }

  /** The first rows, as far as their times do not run backwards. They stay until they are dropped. */
  first(most: number): TimedFields[] {
    const rows = this.#rows.slice(0, most);
    const backwards = rows.findIndex(({ at }, index) => at < (rows[index - 1]?.at ?? at));
    return rows
      .slice(0, backwards < 0 ? most : backwards)
      .map(({ at, text }) => ({ at, fields: JSON.parse(text) as RowFields }));
  }

  drop(count: number): void {
    for (const row of this.#rows.splice(0, count)) this.#charge(row, -1);
  }

  #charge({ tenant, bytes }: Held, sign: 1 | -1): void {
    const share = (this.#byTenant.get(tenant) ?? 0) + sign * bytes;
    if (share > 0) this.#byTenant.set(tenant, share);
    else this.#byTenant.delete(tenant);
    this.#bytes += sign * bytes;
  }
}
