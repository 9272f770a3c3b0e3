import { existsSync } from 'node:fs';
import { type FileHandle, mkdir } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { InputError } from '../../config/input-error.ts';
import type { Settings } from '../../config/settings.ts';
import { LINE_FEED, linesOf, syncFolder, withFile } from '../files.ts';
import { StoreDamage } from './chain.ts';
import type { Addition, RowLog, StoredLines } from './row-log.ts';

const LOCK_WAIT_MS = 120_000;
const LOCK_POLL_MS = 20;

/** Rows in `bindings.jsonl`, one a line. */
export class FileLog implements RowLog {
  readonly where: string;

  constructor(path: string) {
    this.where = path;
  }

  async create(): Promise<string[]> {
    if (existsSync(this.where)) return [];
    await mkdir(dirname(this.where), { recursive: true });
    await withFile(this.where, 'a', (file) => file.sync());
    await syncFolder(dirname(this.where));
    return [this.where];
  }

  async read(): Promise<FileLines> {
    if (!existsSync(this.where)) return { lines: [], ends: [], torn: false };
    return splitLines(await withFile(this.where, 'r', (file) => readFrom(file, 0, this.where)), this.where);
  }

  append(decide: (lines: readonly string[]) => Promise<Addition>): Promise<void> {
    // The kernel drops the lock when its holder closes the file or dies, and never while the holder merely stalls.
    return withFile(join(dirname(this.where), 'bindings.lock'), 'a', async (lock) => {
      await this.#acquire(lock);
      const found = await this.read();
      const { after, lines } = await decide(found.lines);
      if (lines.length === 0) return;
      await this.create();
      await withFile(this.where, 'a', (file) => this.#write(file, found.ends[after - 1] ?? 0, lines));
    }).catch((error: NodeJS.ErrnoException) => {
      throw error.syscall === 'open' ? this.#unwritten(error) : error;
    });
  }

  async close(): Promise<void> {}

  async #acquire(lock: FileHandle): Promise<void> {
    const { tryLock } = await import('fs-native-extensions');
    const deadline = performance.now() + LOCK_WAIT_MS;
    while (!tryLock(lock.fd)) {
      if (performance.now() > deadline) {
        throw new InputError(`${this.where}: another writer has held the lock for two minutes. End it and try again.`);
      }
      await setTimeout(LOCK_POLL_MS);
    }
  }

  async #write(file: FileHandle, end: number, lines: readonly string[]): Promise<void> {
    const bytes = Buffer.from(lines.join('\n'));
    if (end + bytes.length >= MAX_FILE_BYTES) {
      throw new InputError(`${this.where} would grow past 1 GiB, so nothing was written. Move it to PostgreSQL.`);
    }
    if ((await file.stat()).size > end) await file.truncate(end);
    try {
      await file.appendFile(bytes);
      // The last line end makes the write count. It waits until the rest is on disk, so that no gateway has taken a
      // row that a failure then takes back.
      await file.sync();
      await file.appendFile('\n');
    } catch (error) {
      await file.truncate(end);
      throw this.#unwritten(error as Error);
    }
    await file.sync();
  }

  #unwritten({ message }: Error): InputError {
    return new InputError(`${this.where} could not be written (${message}). Nothing changed; fix that and try again.`);
  }
}

export const MAX_FILE_BYTES = 2 ** 30;
export const CHUNK_BYTES = 2 ** 20;

export interface FileLines extends StoredLines {
  /** For each line, the offset just past its line end. */
  readonly ends: readonly number[];
}

export function bindingsPath(settings: Settings): string {
  return join(settings.state, 'bindings.jsonl');
}

/** The bytes of an open store, from `start` to its end. */
export async function readFrom(file: FileHandle, start: number, path: string): Promise<Buffer> {
  const { size } = await file.stat();
  if (size > MAX_FILE_BYTES) throw new StoreDamage(path, 'it is larger than 1 GiB, the most that rowfence reads');
  return Buffer.concat(await file.createReadStream({ start, highWaterMark: CHUNK_BYTES, autoClose: false }).toArray());
}

/** Splits a store into lines. CRLF, a byte-order mark and blank lines, as editors and git leave them, change nothing. */
export function splitLines(bytes: Buffer, path: string): FileLines {
  const lines: string[] = [];
  const ends: number[] = [];
  for (const { line, end } of linesOf(bytes)) {
    lines.push(line);
    ends.push(end);
  }
  const rest = bytes.toString('utf8', bytes.lastIndexOf(LINE_FEED) + 1).trim();
  // Taken for one torn line, all of these rows would be dropped by the next writer.
  if (rest.includes('\r')) throw new StoreDamage(path, 'its lines end in CR alone; convert them to LF');
  return { lines, ends, torn: rest !== '' };
}
