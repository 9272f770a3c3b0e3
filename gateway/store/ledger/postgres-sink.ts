import type { Database, Queryable } from '../database/database.ts';
import type { Schema } from '../database/schema.ts';
import type { Sink } from './chain.ts';
import type { Row, StoredRow } from './row.ts';

/** `line` is the row. The other columns repeat parts of it for searching, and `ledger verify` holds them to it. */
export const LEDGER_SCHEMA: Schema = {
  component: 'ledger',
  migrations: [
    `CREATE TABLE rowfence.ledger (
       segment text COLLATE "C" NOT NULL,
       seq integer NOT NULL,
       at timestamptz(3) NOT NULL,
       kind text NOT NULL,
       ref text COLLATE "C",
       cause text COLLATE "C",
       tenant text COLLATE "C",
       tool text COLLATE "C",
       line text NOT NULL,
       PRIMARY KEY (segment, seq)
     );
     CREATE INDEX ledger_ref ON rowfence.ledger (ref);
     CREATE INDEX ledger_at ON rowfence.ledger (at, segment, seq) INCLUDE (cause);
     CREATE INDEX ledger_cause ON rowfence.ledger (cause, at);
     CREATE INDEX ledger_tenant ON rowfence.ledger (tenant, at) INCLUDE (cause);
     CREATE INDEX ledger_tool ON rowfence.ledger (tool, at) INCLUDE (cause);`,
  ],
};

/** The columns beside `line`. */
export function columnsOf(row: Row) {
  const { segment, seq, at, kind } = row;
  const { ref = null, cause = null, tenant = null, tool = null } = row.kind === 'denial' ? row : {};
  return { segment, seq, at, kind, ref, cause, tenant, tool };
}

const INSERT = 'INSERT INTO rowfence.ledger SELECT * FROM json_populate_recordset(NULL::rowfence.ledger, $1)';
/** With no column named, this needs no right to read. */
const INSERT_MISSING = `${INSERT} ON CONFLICT DO NOTHING RETURNING 1`;

function recordsOf(rows: readonly StoredRow[]): [string] {
  return [JSON.stringify(rows.map(({ row, line }) => ({ ...columnsOf(row), line })))];
}

/** Inserts rows in one statement, so all of them or none. */
export async function insertRows(database: Queryable, rows: readonly StoredRow[]): Promise<void> {
  await database.query(INSERT, recordsOf(rows));
}

const SEGMENT_IS_GONE = Symbol('segment is gone');

/** Needs no right on the ledger but INSERT. */
export class PostgresSink implements Sink {
  readonly settlesByWriting = true;

  constructor(private readonly database: Database) {}

  write(rows: readonly StoredRow[]): Promise<void> {
    return insertRows(this.database, rows);
  }

  /**
   * An insert whose answer was lost may have landed, or may land yet. The same rows under the same key can land only
   * once. They cannot follow a row that was pruned meanwhile, or lost in a failover: inserting that one shows which.
   */
  async settle(rows: readonly StoredRow[], previous: StoredRow | undefined): Promise<number> {
    try {
      await this.database.transaction(async (transaction) => {
        if (previous && (await transaction.query(INSERT_MISSING, recordsOf([previous]))).length > 0) {
          throw SEGMENT_IS_GONE;
        }
        await transaction.query(INSERT_MISSING, recordsOf(rows));
      });
      return rows.length;
    } catch (thrown) {
      if (thrown === SEGMENT_IS_GONE) return 0;
      throw thrown;
    }
  }

  /** An insert of no rows still fails on a standby, and for a role that may not insert. */
  check(): Promise<void> {
    return insertRows(this.database, []);
  }

  close(): Promise<void> {
    return this.database.close();
  }
}
