import { existsSync } from 'node:fs';
import { InputError } from '../../config/input-error.ts';
import type { Settings } from '../../config/settings.ts';
import { COMMAND_TIMEOUT_MS } from '../database/database.ts';
import { openDatabase } from '../database/schema.ts';
import { ledgerFolder } from './file-sink.ts';
import { FileStore } from './file-store.ts';
import { LEDGER_SCHEMA } from './postgres-sink.ts';
import { PostgresStore } from './postgres-store.ts';
import type { LedgerStore } from './store.ts';

/** The configured store. One that does not exist is an `InputError`, never an empty ledger. */
export async function openLedgerStore(settings: Settings): Promise<LedgerStore> {
  if (settings.store) {
    return new PostgresStore(await openDatabase(settings.store.url, LEDGER_SCHEMA, COMMAND_TIMEOUT_MS));
  }
  const folder = ledgerFolder(settings);
  if (!existsSync(folder)) {
    throw new InputError(`There is no ledger at ${folder}. Check "state" in ${settings.file}, or run "rowfence init".`);
  }
  return new FileStore(folder);
}

export async function withLedgerStore<T>(settings: Settings, work: (store: LedgerStore) => Promise<T>): Promise<T> {
  const store = await openLedgerStore(settings);
  try {
    return await work(store);
  } finally {
    await store.close();
  }
}
