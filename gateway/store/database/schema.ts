import { InputError } from '../../config/input-error.ts';
import { COMMAND_TIMEOUT_MS, Database, DatabaseError, type Queryable } from './database.ts';

/** One component's tables, which live in the PostgreSQL schema `rowfence`. */
export interface Schema {
  readonly component: string;
  /** The SQL that leads from each version to the next; their count is the version. Only ever add to the end. */
  readonly migrations: readonly string[];
}

const UNDEFINED_TABLE = '42P01';

/** A pool on a database that answers and holds this version of the component's tables, or an `InputError`. */
export async function openDatabase(url: string, schema: Schema, timeoutMs: number): Promise<Database> {
  const database = await Database.create(url, timeoutMs);
  try {
    const version = await versionOf(database, schema);
    if (version < schema.migrations.length) {
      const found = version === 0 ? 'no' : `version ${version} of the`;
      throw new InputError(
        `The database at "store.url" has ${found} ${schema.component} tables. ` +
          'Run "rowfence init" under a role that may create them.',
      );
    }
    return database;
  } catch (error) {
    await database.close();
    throw error;
  }
}

/** Brings a component's tables up to date, all or nothing, and describes what it did. */
export async function migrate(url: string, schema: Schema): Promise<string[]> {
  const database = await Database.create(url, COMMAND_TIMEOUT_MS);
  const wanted = schema.migrations.length;
  try {
    // Looking first lets a role that may create nothing run `init` on a database that is ready.
    if ((await versionOf(database, schema)) === wanted) return [];
    return await database.transaction(async (transaction) => {
      await transaction.query("SELECT pg_advisory_xact_lock(hashtext('rowfence.schema_version'))");
      await prepare(transaction);
      const steps = schema.migrations.slice(await versionOf(transaction, schema));
      for (const step of steps) await transaction.query(step);
      await transaction.query(
        `INSERT INTO rowfence.schema_version VALUES ($1, $2)
         ON CONFLICT (component) DO UPDATE SET version = excluded.version`,
        [schema.component, wanted],
      );
      return steps.length > 0 ? [`the ${schema.component} tables in PostgreSQL, version ${wanted}`] : [];
    });
  } finally {
    await database.close();
  }
}

async function prepare(transaction: Queryable): Promise<void> {
  const [found] = await transaction.query<{ encoding: string; schema: string | null }>(
    "SELECT current_setting('server_encoding') AS encoding, to_regnamespace('rowfence') AS schema",
  );
  // In another encoding, a caller could make a write fail by its choice of characters.
  if (found?.encoding !== 'UTF8') {
    throw new InputError(`The database at "store.url" is in ${found?.encoding}. Create one with ENCODING 'UTF8'.`);
  }
  // IF NOT EXISTS would ask for the right to create schemas even of a role that was given this one.
  if (found.schema === null) await transaction.query('CREATE SCHEMA rowfence');
  await transaction.query(
    'CREATE TABLE IF NOT EXISTS rowfence.schema_version (component text PRIMARY KEY, version integer NOT NULL)',
  );
}

/** 0 where the component has no tables. A version from the future is refused. */
async function versionOf(database: Queryable, { component, migrations }: Schema): Promise<number> {
  const [row] = await database
    .query<{ version: number }>('SELECT version FROM rowfence.schema_version WHERE component = $1', [component])
    .catch((error) => {
      if (error instanceof DatabaseError && error.code === UNDEFINED_TABLE) return [];
      throw error;
    });
  const version = row?.version ?? 0;
  if (version > migrations.length) {
    throw new InputError(
      `The database at "store.url" has version ${version} of the ${component} tables, ` +
        `and this rowfence knows version ${migrations.length}. Upgrade rowfence.`,
    );
  }
  return version;
}
