import type { NamedKey } from '../../config/keys.ts';
import { COMMAND_TIMEOUT_MS, type Database, type Queryable } from '../database/database.ts';
import { migrate, openDatabase, type Schema } from '../database/schema.ts';
import { followChain, headAfter, headAfterLines, NO_ROWS, refollowChain, StoreDamage } from './chain.ts';
import { hashLine, type Row } from './row.ts';
import type { Addition, RowLog, StoredLines } from './row-log.ts';

export const BINDINGS_TABLE = 'rowfence.bindings in PostgreSQL';
const ROWS_PER_STATEMENT = 2000;

/**
 * `line` is the row, as it would stand in the file. Any UPDATE or DELETE also rewrites row 1 unchanged, which gives
 * that row a new `xmin`: so one cheap query tells a gateway that an old row was touched.
 */
export const BINDINGS_SCHEMA: Schema = {
  component: 'bindings',
  migrations: [
    `CREATE TABLE rowfence.bindings (seq integer PRIMARY KEY CHECK (seq > 0), line text NOT NULL);
     CREATE FUNCTION rowfence.mark_bindings_edited() RETURNS trigger LANGUAGE plpgsql SET search_path = pg_catalog AS $$
       BEGIN
         IF EXISTS (SELECT FROM edited WHERE seq > 1) THEN
           UPDATE rowfence.bindings SET line = line WHERE seq = 1;
         END IF;
         RETURN NULL;
       END $$;
     CREATE TRIGGER mark_updated AFTER UPDATE ON rowfence.bindings REFERENCING OLD TABLE AS edited
       FOR EACH STATEMENT EXECUTE FUNCTION rowfence.mark_bindings_edited();
     CREATE TRIGGER mark_deleted AFTER DELETE ON rowfence.bindings REFERENCING OLD TABLE AS edited
       FOR EACH STATEMENT EXECUTE FUNCTION rowfence.mark_bindings_edited();`,
  ],
};

/** The lines of the rows after the first `after`, fetched a page at a time so that no statement runs long. */
export async function selectLines(database: Queryable, after: number): Promise<string[]> {
  const lines: string[] = [];
  for (;;) {
    const page = await database.query<{ seq: number; line: string }>(
      'SELECT seq, line FROM rowfence.bindings WHERE seq > $1 ORDER BY seq LIMIT $2',
      [after + lines.length, ROWS_PER_STATEMENT],
    );
    for (const { seq, line } of page) {
      const expected = after + lines.length + 1;
      if (seq !== expected) throw new StoreDamage(BINDINGS_TABLE, `row ${expected} was removed or renumbered`);
      lines.push(line);
    }
    if (page.length < ROWS_PER_STATEMENT) return lines;
  }
}

/** Rows in the table `rowfence.bindings`. */
export class PostgresLog implements RowLog {
  readonly where = BINDINGS_TABLE;
  #database: Database | undefined;
  #head = NO_ROWS;
  /** Row 1's `xmin` when the chain was last followed. */
  #edition: string | undefined;

  constructor(private readonly url: string) {}

  create(): Promise<string[]> {
    return migrate(this.url, BINDINGS_SCHEMA);
  }

  async read(): Promise<StoredLines> {
    return { lines: await selectLines(await this.#open(), 0), torn: false };
  }

  async follow(keys: readonly NamedKey[]): Promise<Row[]> {
    return (await this.#follow(await this.#open(), keys)).rows;
  }

  async append(keys: readonly NamedKey[], decide: Addition): Promise<void> {
    const added = await (await this.#open()).transaction(async (transaction) => {
      // Unlike LOCK TABLE, this asks for no right beyond SELECT and INSERT.
      await transaction.query("SELECT pg_advisory_xact_lock(hashtext('rowfence.bindings'))");
      const { rows, stored } = await this.#follow(transaction, keys);
      const lines = await decide(rows);
      const after = this.#head.rows;
      if (lines.length > 0 && after < stored) {
        await transaction.query('DELETE FROM rowfence.bindings WHERE seq > $1', [after]);
      }
      for (let at = 0; at < lines.length; at += ROWS_PER_STATEMENT) {
        await transaction.query(
          'INSERT INTO rowfence.bindings SELECT $1 + n, line FROM unnest($2::text[]) WITH ORDINALITY AS new (line, n)',
          [after + at, lines.slice(at, at + ROWS_PER_STATEMENT)],
        );
      }
      return lines;
    });
    this.#head = headAfterLines(added, this.#head);
  }

  async close(): Promise<void> {
    await this.#database?.close();
  }

  /** Fetches only what is new, if the last row known is still there and no old row was touched; otherwise all. */
  async #follow(database: Queryable, keys: readonly NamedKey[]): Promise<{ rows: Row[]; stored: number }> {
    const head = this.#head;
    const trust = { where: this.where, keys };
    const [first] = await database.query<{ xmin: string }>('SELECT xmin::text FROM rowfence.bindings WHERE seq = 1');
    const [known, ...news] = first && first.xmin === this.#edition ? await selectLines(database, head.rows - 1) : [];
    const intact = known !== undefined && hashLine(known) === head.hash;
    const lines = intact ? news : await selectLines(database, 0);
    const rows = await (intact ? followChain : refollowChain)(lines, head, trust);
    this.#head = headAfter(rows, head);
    this.#edition = this.#head.rows > 0 ? first?.xmin : undefined;
    return { rows, stored: (intact ? head.rows : 0) + lines.length };
  }

  async #open(): Promise<Database> {
    this.#database ??= await openDatabase(this.url, BINDINGS_SCHEMA, COMMAND_TIMEOUT_MS);
    return this.#database;
  }
}
