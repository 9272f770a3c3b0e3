import type { Pool, PoolClient, QueryResultRow } from 'pg';
import { InputError } from '../../config/input-error.ts';

/** A failure of the database or of the way to it. Its message never holds the URL, and so never the password. */
export class DatabaseError extends InputError {
  /** The SQLSTATE, or a system code such as `ECONNREFUSED`. */
  readonly code: string | undefined;

  constructor(cause: unknown) {
    const { message, code } = cause as { message?: string; code?: string };
    const advice = code === '42501' ? 'Grant it to that role (docs/deploy.md)' : 'Check the server and "store.url"';
    // A refusal from each of several addresses has a code and no message.
    super(`PostgreSQL: ${message || code}. ${advice}.`);
    this.code = code;
  }
}

/** The pool, or one transaction. */
export interface Queryable {
  /** The rows of one statement. It rejects with a `DatabaseError`, and never retries. */
  query<R extends QueryResultRow>(text: string, values?: readonly unknown[]): Promise<R[]>;
}

/** The time for one statement while serving. */
export const SERVING_TIMEOUT_MS = 2000;
/** The time for one statement of a command, which may wait for a lock or read a whole table. */
export const COMMAND_TIMEOUT_MS = 120_000;

const CONNECT_TIMEOUT_MS = 5000;
const CONNECTIONS = 4;

/** A small pool. A connection that fails is dropped, and the next statement makes a new one. */
export class Database implements Queryable {
  private constructor(
    private readonly pool: Pool,
    private readonly timeoutMs: number,
  ) {}

  /** Loads `pg`, and connects at the first statement. `openDatabase` also checks the schema. */
  static async create(url: string, timeoutMs: number): Promise<Database> {
    const { default: pg } = await import('pg');
    const pool = new pg.Pool({
      connectionString: url,
      fallback_application_name: 'rowfence',
      max: CONNECTIONS,
      keepAlive: true,
      idleTimeoutMillis: 60_000,
      allowExitOnIdle: true,
      connectionTimeoutMillis: Math.min(timeoutMs, CONNECT_TIMEOUT_MS),
      // The server's limit frees its backend. Ours, a little later, covers a server that has gone silent.
      statement_timeout: timeoutMs,
      query_timeout: timeoutMs + 500,
    });
    // Unheard, a lost connection would end the process. The statement that it affects reports it.
    pool.on('error', () => {});
    pool.on('connect', (client) => client.on('error', () => {}));
    return new Database(pool, timeoutMs);
  }

  query<R extends QueryResultRow>(text: string, values?: readonly unknown[]): Promise<R[]> {
    return rowsOf<R>(this.pool, text, values);
  }

  /** Commits if `work` resolves, and otherwise rolls back. */
  async transaction<T>(work: (transaction: Queryable) => Promise<T>): Promise<T> {
    const client = await translated(() => this.pool.connect());
    const transaction: Queryable = { query: (text, values) => rowsOf(client, text, values) };
    try {
      // Under a stricter default, the snapshot would be taken before a lock is won.
      await transaction.query('BEGIN ISOLATION LEVEL READ COMMITTED');
      // A writer that is suspended or cut off would keep its lock, and so hold up every revocation.
      await transaction.query(`SET LOCAL idle_in_transaction_session_timeout = ${this.timeoutMs}`);
      const result = await work(transaction);
      await transaction.query('COMMIT');
      client.release();
      return result;
    } catch (error) {
      // Dropping the connection rolls back, even where it could no longer carry a ROLLBACK.
      client.release(true);
      throw error;
    }
  }

  async close(): Promise<void> {
    if (!this.pool.ending) await this.pool.end();
  }
}

function rowsOf<R extends QueryResultRow>(on: Pool | PoolClient, text: string, values?: readonly unknown[]) {
  return translated(async () => (await on.query<R>(text, values && [...values])).rows);
}

async function translated<T>(call: () => Promise<T>): Promise<T> {
  try {
    return await call();
  } catch (error) {
    throw new DatabaseError(error);
  }
}
