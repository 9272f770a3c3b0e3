import { trustedKeys } from '../../config/keys.ts';
import type { Settings } from '../../config/settings.ts';
import { closing } from '../waiting.ts';
import type { BindingStore } from './binding-store.ts';
import { bindingsPath, FileLog } from './file-log.ts';
import { FileStore } from './file-store.ts';
import { PostgresLog } from './postgres-log.ts';
import { PostgresStore } from './postgres-store.ts';
import type { RowLog } from './row-log.ts';

/**
 * Opens the store for serving, and reads it once. It throws only for want of a trusted key: a store that is damaged
 * or away shows as the denial of `current()`.
 */
export async function openBindingStore(settings: Settings): Promise<BindingStore> {
  // Read anew for each change of the store, so that a new signing key needs no restart.
  const keys = () => trustedKeys(settings);
  await keys();
  if (settings.store) {
    const store = new PostgresStore(settings.store, keys);
    // Unlike a request, start-up waits for as long as reading every row takes.
    await store.refresh();
    return store;
  }
  const store = new FileStore(bindingsPath(settings), keys);
  await store.current();
  return store;
}

/** Creates the store if it is missing, and describes what it made. */
export function createStore(settings: Settings): Promise<string[]> {
  return withRowLog(settings, (log) => log.create());
}

/** The place where these settings keep their rows. */
export function openRowLog(settings: Settings): RowLog {
  return settings.store ? new PostgresLog(settings.store.url) : new FileLog(bindingsPath(settings));
}

export function withRowLog<T>(settings: Settings, use: (log: RowLog) => Promise<T>): Promise<T> {
  return closing(openRowLog(settings), use);
}
