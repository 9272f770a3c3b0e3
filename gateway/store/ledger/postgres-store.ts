import type { Database } from '../database/database.ts';
import { type DenialRow, parseRow, type Row } from './row.ts';
import { type Count, type Filter, type LedgerStore, type Selection, type StoredLine, TEXT_FILTERS } from './store.ts';

/** The ledger's table. Searches need only SELECT; pruning needs DELETE, and SELECT of `segment`, `seq` and `at`. */
export class PostgresStore implements LedgerStore {
  constructor(private readonly database: Database) {}

  async find(ref: string): Promise<DenialRow | undefined> {
    const rows = await this.#rows('SELECT line FROM rowfence.ledger WHERE ref = $1 ORDER BY at', [ref]);
    return rows.find((row): row is DenialRow => row.kind === 'denial' && row.ref === ref);
  }

  select(selection: Selection): Promise<Row[]> {
    const { conditions, values, bind } = where(selection);
    if (selection.olderThan) {
      const { at, segment, seq } = selection.olderThan;
      conditions.push(`(at, segment, seq) < (${bind(new Date(at))}, ${bind(segment)}, ${bind(seq)})`);
    }
    if (selection.spans) {
      const spans = selection.spans.map(
        ({ segment, after, last }) => `(segment = ${bind(segment)} AND seq > ${bind(after)} AND seq <= ${bind(last)})`,
      );
      conditions.push(`(${['false', ...spans].join(' OR ')})`);
    }
    return this.#rows(
      `SELECT line FROM rowfence.ledger WHERE ${conditions.join(' AND ')}
       ORDER BY at DESC, segment DESC, seq DESC LIMIT ${bind(selection.limit)}`,
      values,
    );
  }

  counts(filter: Filter, bucketMs: number): Promise<Count[]> {
    const { conditions, values, bind } = where(filter);
    const bucket = `date_bin(${bind(`${bucketMs} milliseconds`)}::interval, at, 'epoch')`;
    return this.database.query<Count>(
      `SELECT ${epochMs(bucket)} AS at, cause, count(*)::integer FROM rowfence.ledger
       WHERE cause IS NOT NULL AND ${conditions.join(' AND ')} GROUP BY ${bucket}, cause ORDER BY 1, 2`,
      values,
    );
  }

  async names(column: 'tenant' | 'tool', limit: number): Promise<string[]> {
    const rows = await this.database.query<{ name: string }>(
      `SELECT ${column} AS name FROM rowfence.ledger WHERE ${column} IS NOT NULL
       GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT $1`,
      [limit],
    );
    return rows.map(({ name }) => name);
  }

  async lastRows(since: number): Promise<Map<string, number>> {
    const rows = await this.database.query<{ segment: string; seq: number }>(
      'SELECT segment, max(seq) AS seq FROM rowfence.ledger WHERE at >= $1 GROUP BY segment',
      [new Date(since)],
    );
    return new Map(rows.map(({ segment, seq }) => [segment, seq]));
  }

  segments(): Promise<{ name: string; lastAt: number }[]> {
    return this.database.query(
      `SELECT segment AS name, ${epochMs('max(at)')} AS "lastAt" FROM rowfence.ledger GROUP BY 1 ORDER BY 1`,
    );
  }

  async lines(segment: string): Promise<StoredLine[]> {
    const rows = await this.database.query<{ line: string; at: number }>(
      `SELECT segment, seq, ${epochMs('at')} AS at, kind, ref, cause, tenant, tool, line
       FROM rowfence.ledger WHERE segment = $1 ORDER BY seq`,
      [segment],
    );
    return rows.map(({ line, at, ...columns }) => ({ line, columns: { ...columns, at: new Date(at).toJSON() } }));
  }

  async endedBefore(time: number): Promise<string[]> {
    const rows = await this.database.query<{ segment: string }>(
      `SELECT segment FROM (SELECT DISTINCT segment FROM rowfence.ledger WHERE at < $1) AS old
       WHERE (SELECT at FROM rowfence.ledger WHERE segment = old.segment ORDER BY seq DESC LIMIT 1) < $1 ORDER BY 1`,
      [new Date(time)],
    );
    return rows.map(({ segment }) => segment);
  }

  async checkRemoval(): Promise<void> {
    await this.database.query("DELETE FROM rowfence.ledger WHERE false AND segment = '' AND seq = 0 AND at IS NULL");
  }

  /** The lock is a transaction's, so it works through a pooler. `work` runs beside it, and keeps what it has done. */
  alone(work: (now: number) => Promise<void>): Promise<void> {
    return this.database.transaction(async (transaction) => {
      await transaction.query("SET LOCAL idle_in_transaction_session_timeout = '1h'");
      const [lock] = await transaction.query<{ isOurs: boolean; now: number }>(
        `SELECT pg_try_advisory_xact_lock(hashtext('rowfence.prune')) AS "isOurs", ${epochMs('now()')} AS now`,
      );
      if (lock?.isOurs) await work(lock.now);
    });
  }

  async remove(segment: string): Promise<void> {
    await this.database.query('DELETE FROM rowfence.ledger WHERE segment = $1', [segment]);
  }

  close(): Promise<void> {
    return this.database.close();
  }

  async #rows(text: string, values: readonly unknown[]): Promise<Row[]> {
    const found = await this.database.query<{ line: string }>(text, values);
    return found.flatMap(({ line }) => parseRow(line) ?? []);
  }
}

/** Times are fetched as numbers, because `pg` reads a timestamp as null unless the server's DateStyle is ISO. */
function epochMs(time: string): string {
  return `round(date_part('epoch', ${time}) * 1000)`;
}

/** A filter's conditions. `bind` adds a value and gives its placeholder, so no value is ever part of the SQL. */
function where(filter: Filter) {
  const values: unknown[] = [];
  const bind = (value: unknown) => `$${values.push(value)}`;
  const conditions = ['true'];
  for (const name of TEXT_FILTERS) {
    const value = filter[name];
    if (value === undefined) continue;
    // It has no column. A cast to JSON would fail on one damaged line, and no text in a row holds a bare quote.
    if (name === 'server') conditions.push(`strpos(line, ${bind(`,"server":${JSON.stringify(value)}`)}) > 0`);
    else conditions.push(`${name} = ${bind(value)}`);
  }
  if (filter.since !== undefined) conditions.push(`at >= ${bind(new Date(filter.since))}`);
  if (filter.until !== undefined) conditions.push(`at < ${bind(new Date(filter.until))}`);
  return { conditions, values, bind };
}
