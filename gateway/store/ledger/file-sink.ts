import { access, appendFile, constants, mkdir, rm } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { Settings } from '../../config/settings.ts';
import { syncFolder } from '../files.ts';
import type { Sink } from './chain.ts';
import type { StoredRow } from './row.ts';

export const SEGMENT_SUFFIX = '.jsonl';

export function ledgerFolder(settings: Settings): string {
  return join(settings.state, 'ledger');
}

/** One file a segment. It is opened anew for each group, so that rows never go into a file that was removed. */
export class FileSink implements Sink {
  constructor(private readonly folder: string) {}

  async write(rows: readonly StoredRow[]): Promise<void> {
    const first = rows[0]?.row;
    if (!first) return;
    const path = join(this.folder, first.segment + SEGMENT_SUFFIX);
    const text = rows.map(({ line }) => `${line}\n`).join('');
    if (first.seq === 1) await this.#create(path, text);
    else await appendFile(path, text, { flag: constants.O_WRONLY | constants.O_APPEND, flush: true });
  }

  check(): Promise<void> {
    return access(this.folder, constants.W_OK);
  }

  async close(): Promise<void> {}

  async #create(path: string, text: string): Promise<void> {
    try {
      if (await mkdir(this.folder, { recursive: true })) await syncFolder(dirname(this.folder));
      await appendFile(path, text, { flag: 'ax', mode: 0o640, flush: true });
      await syncFolder(this.folder);
    } catch (error) {
      // On a full disk every probe would otherwise leave an empty file.
      await rm(path, { force: true }).catch(() => {});
      throw error;
    }
  }
}
