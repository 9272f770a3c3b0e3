import { InputError } from '../../config/input-error.ts';
import type { Settings } from '../../config/settings.ts';
import { headAfter } from './chain.ts';
import { withRowLog } from './open-store.ts';
import { readChain, verifyStore } from './read-rows.ts';

export interface ImportedBindings {
  /** How many rows this run copied. */
  readonly added: number;
  /** How many rows the database now holds, and the hash of the last. */
  readonly rows: number;
  readonly head: string;
}

/**
 * Copies `bindings.jsonl` into the database of `settings.store`, line for line, and verifies the result. It adds only
 * what the database lacks, so it can be run again. The file stays as it is.
 */
export async function importBindings(settings: Settings): Promise<ImportedBindings> {
  const { rows, lines, trust: file } = await readChain({ ...settings, store: undefined });
  let missing: readonly string[] = [];
  await withRowLog(settings, async (database) => {
    await database.create();
    await database.append(file.keys, async (held) => {
      const differing = held.find(({ hash }, index) => index < rows.length && hash !== rows[index]?.hash);
      if (differing) {
        throw new InputError(
          `${database.where} holds another chain than ${file.where}: they differ from row ${differing.seq} on. ` +
            'Nothing was imported. Import into a database with no bindings.',
        );
      }
      missing = lines.slice(held.length, rows.length);
      return missing;
    });
  });
  const { head } = await verifyStore(settings, headAfter(rows).hash || undefined);
  return { added: missing.length, rows: head.rows, head: head.hash };
}
