import { hash } from 'node:crypto';
import { RateLimiterPostgres } from 'rate-limiter-flexible';
import type { Report, Settings } from '../../config/settings.ts';
import { SERVING_TIMEOUT_MS } from '../database/database.ts';
import { migrate, openDatabase, type Schema } from '../database/schema.ts';
import { type Counts, insured, memoryCounts, NO_LIMIT, type OpenCounts, workerCounts } from './counts.ts';

/** Unlogged, so that no call waits for a disk. A crash empties it, and no count matters for more than an hour. */
const SCHEMA: Schema = {
  component: 'rates',
  migrations: [
    'CREATE UNLOGGED TABLE rowfence.rates (key text COLLATE "C" PRIMARY KEY, points integer NOT NULL, expire bigint)',
  ],
};

/** Makes the table, if the settings need it. */
export async function createCounts({ store, rate }: Settings): Promise<string[]> {
  return store && rate ? migrate(store.url, SCHEMA) : [];
}

/** Counts that all replicas share if there is a database and a `rate` block, else all workers, else this process. */
export async function openCounts({ store, rate }: Settings, isWorker: boolean, report: Report): Promise<OpenCounts> {
  const failed = (message: string) => (error: Error) => report(message, { problem: error.message });
  const own = memoryCounts();
  const replica = isWorker ? insured(workerCounts(), own, failed('rates are counted by this worker alone')) : own;
  if (!store || !rate) return replica;
  return insured(await postgresCounts(store.url), replica, failed('rates are counted by this replica alone'));
}

async function postgresCounts(url: string): Promise<Counts & Pick<OpenCounts, 'close'>> {
  const database = await openDatabase(url, SCHEMA, SERVING_TIMEOUT_MS);
  async function query({ text, values }: { text: string; values: unknown[] }) {
    const rows = await database.query(text, values);
    return { rows, rowCount: rows.length };
  }
  const table = { schemaName: 'rowfence', tableName: 'rates', tableCreated: true, keyPrefix: '' };
  const limiter = new RateLimiterPostgres({ ...NO_LIMIT, ...table, storeClient: { query }, storeType: 'client' });
  // A subject can be longer than an index allows, and can hold a NUL.
  const stored = (key: string) => hash('sha256', key, 'base64url');
  try {
    // A missing grant stops the start, rather than leaving each replica to count alone.
    await limiter.penalty('', 0);
    await limiter.delete('');
  } catch (error) {
    await database.close();
    throw error;
  }
  return {
    penalty: (key, points, window) => limiter.penalty(stored(key), points, window),
    get: (key) => limiter.get(stored(key)),
    close: () => database.close(),
  };
}
