import { existsSync } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { InputError } from '../../config/input-error.ts';
import type { Report, Settings } from '../../config/settings.ts';
import { COMMAND_TIMEOUT_MS, SERVING_TIMEOUT_MS } from '../database/database.ts';
import { migrate, openDatabase } from '../database/schema.ts';
import { closing } from '../waiting.ts';
import type { Sink } from './chain.ts';
import { FileSink, ledgerFolder } from './file-sink.ts';
import { FileStore } from './file-store.ts';
import type { Ledger } from './ledger.ts';
import { insertRows, LEDGER_SCHEMA, PostgresSink } from './postgres-sink.ts';
import { PostgresStore } from './postgres-store.ts';
import type { LedgerStore } from './store.ts';
import { soundRows, type Verdict, verifyLedger } from './verify.ts';
import { LedgerWriter } from './writer.ts';

/** Opens the ledger for writing, or throws an `InputError`. It stores nothing until the first row. */
export async function openLedger(settings: Settings, report: Report): Promise<Ledger> {
  return new LedgerWriter(await openSink(settings), report);
}

/** Creates the ledger's folder or tables where they are missing, and describes what it created. */
export async function createLedger(settings: Settings): Promise<string[]> {
  if (settings.store) return migrate(settings.store.url, LEDGER_SCHEMA);
  const folder = ledgerFolder(settings);
  return (await mkdir(folder, { recursive: true })) === undefined ? [] : [folder];
}

/** The configured store, seen to be writable. */
export async function openSink(settings: Settings): Promise<Sink> {
  const sink = settings.store
    ? new PostgresSink(await openDatabase(settings.store.url, LEDGER_SCHEMA, SERVING_TIMEOUT_MS))
    : new FileSink(ledgerFolder(settings));
  try {
    if (!settings.store) await createLedger(settings);
    await sink.check();
    return sink;
  } catch (error) {
    await sink.close();
    const advice = error instanceof InputError ? '' : `. Make ${ledgerFolder(settings)} a folder this user can write.`;
    throw new InputError(`The ledger cannot be written: ${(error as Error).message}${advice}`);
  }
}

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
  return closing(await openLedgerStore(settings), work);
}

/**
 * Copies the rows that the database lacks, exactly as they are, a segment at a time, so a second run goes on where
 * the first stopped. The verdict is on the database's whole ledger, which must hold the last row of each segment.
 */
export async function importLedger(source: LedgerStore, url: string): Promise<{ added: number; verdict: Verdict }> {
  const database = await openDatabase(url, LEDGER_SCHEMA, COMMAND_TIMEOUT_MS);
  const target = new PostgresStore(database);
  try {
    const heads: string[] = [];
    let added = 0;
    for (const { name } of await source.segments()) {
      const lines = await source.lines(name);
      const held = await target.lines(name);
      if (held.some(({ line }, index) => index < lines.length && line !== lines[index]?.line)) {
        throw new InputError(`The database holds other rows for segment ${name}. Run "rowfence ledger verify".`);
      }
      const { rows, problem } = soundRows(name, lines);
      if (problem) throw new InputError(`Segment ${name}, row ${rows.length + 1}: ${problem}. Restore the file.`);
      const missing = rows.map((row, index) => ({ row, line: lines[index]?.line ?? '' })).slice(held.length);
      await insertRows(database, missing);
      added += missing.length;
      heads.push(...rows.slice(-1).map(({ hash }) => hash));
    }
    return { added, verdict: await verifyLedger(target, heads) };
  } finally {
    await target.close();
  }
}
