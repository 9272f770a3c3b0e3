import { InputError } from '../../config/input-error.ts';
import { COMMAND_TIMEOUT_MS } from '../database/database.ts';
import { openDatabase } from '../database/schema.ts';
import { insertRows, LEDGER_SCHEMA } from './postgres-sink.ts';
import { PostgresStore } from './postgres-store.ts';
import type { LedgerStore } from './store.ts';
import { soundRows, type Verdict, verifyLedger } from './verify.ts';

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
