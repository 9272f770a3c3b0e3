import { access, appendFile, constants, mkdir, readFile, rm, stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { Settings } from '../../config/settings.ts';
import { linesOf, syncFolder } from '../files.ts';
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
    const path = this.#path(first.segment);
    const text = rows.map(({ line }) => `${line}\n`).join('');
    if (first.seq === 1) await this.#create(path, text);
    else await appendFile(path, text, { flag: constants.O_WRONLY | constants.O_APPEND, flush: true });
  }

  /** A write that has failed adds nothing more, so the file tells. Half a line is no row. */
  async settle(rows: readonly StoredRow[]): Promise<number> {
    const path = this.#path(rows[0]?.row.segment ?? '');
    const found = await stat(path).catch((error: NodeJS.ErrnoException) => {
      if (error.code !== 'ENOENT') throw error;
    });
    if (!found?.size) return 0;
    const tail = (await readFile(path)).subarray(-rows.reduce((sum, { line }) => sum + Buffer.byteLength(line) + 1, 0));
    const last = [...linesOf(tail)].at(-1)?.line;
    return rows.findIndex(({ line }) => line === last) + 1;
  }

  check(): Promise<void> {
    return access(this.folder, constants.W_OK);
  }

  async close(): Promise<void> {}

  #path(segment: string): string {
    return join(this.folder, segment + SEGMENT_SUFFIX);
  }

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
