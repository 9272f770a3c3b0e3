import { existsSync, type Stats, statSync } from 'node:fs';
import { type FileHandle, mkdir } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { InputError } from '../../config/input-error.ts';
import type { NamedKey } from '../../config/keys.ts';
import type { Settings } from '../../config/settings.ts';
import { syncFolder, withFile } from '../files.ts';
import { headAfter, headAfterLines, NO_ROWS, refollowChain } from './chain.ts';
import { type FileLines, isUnchanged, MAX_FILE_BYTES, readFrom, splitLines, VerifiedBytes } from './file-reader.ts';
import type { Row } from './row.ts';
import type { Addition, RowLog } from './row-log.ts';

const LOCK_WAIT_MS = 120_000;
const LOCK_POLL_MS = 20;

/** Rows in `bindings.jsonl`, one a line. */
export class FileLog implements RowLog {
  readonly where: string;
  readonly #verified = new VerifiedBytes();
  #head = NO_ROWS;
  /** The file as it was when it last held the verified bytes and no more. Any writer since would have grown it. */
  #whole: Stats | undefined;
  /** How many rows this process has seen reach the disk. */
  #synced = 0;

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

  async follow(keys: readonly NamedKey[]): Promise<Row[]> {
    const trust = { where: this.where, keys };
    const stats = statSync(this.where, { throwIfNoEntry: false });
    if (!stats) return refollowChain([], this.#head, trust);
    if (isUnchanged(this.#whole, stats)) return [];
    const rows = await withFile(this.where, 'r', (file) => this.#verified.follow(file, this.#head, trust));
    this.#head = headAfter(rows, this.#head);
    this.#whole = stats.size === this.#verified.length ? stats : undefined;
    return rows;
  }

  append(keys: readonly NamedKey[], decide: Addition): Promise<void> {
    // The kernel drops the lock when its holder closes the file or dies, and never while the holder merely stalls.
    return withFile(join(dirname(this.where), 'bindings.lock'), 'a', async (lock) => {
      await this.#acquire(lock);
      const lines = await decide(await this.follow(keys));
      if (lines.length > 0) {
        await this.create();
        await withFile(this.where, 'a', (file) => this.#write(file, lines));
      } else if (this.#synced < this.#head.rows) {
        // "Already so" is a promise too, and the writer of that row may have died before its last sync.
        await withFile(this.where, 'a', (file) => file.sync());
      }
      this.#synced = this.#head.rows;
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

  async #write(file: FileHandle, lines: readonly string[]): Promise<void> {
    const end = this.#verified.length;
    const bytes = Buffer.from(`${lines.join('\n')}\n`);
    if (end + bytes.length > MAX_FILE_BYTES) {
      throw new InputError(`${this.where} would grow past 1 GiB, so nothing was written. Move it to PostgreSQL.`);
    }
    if ((await file.stat()).size > end) await file.truncate(end);
    try {
      await file.appendFile(bytes.subarray(0, -1));
      // The last line end makes the write count. It waits until the rest is on disk, so that no gateway has taken a
      // row that a failure then takes back.
      await file.sync();
      await file.appendFile('\n');
    } catch (error) {
      await file.truncate(end);
      throw this.#unwritten(error as Error);
    }
    await file.sync();
    this.#whole = await file.stat();
    this.#verified.add(bytes);
    this.#head = headAfterLines(lines, this.#head);
  }

  #unwritten({ message }: Error): InputError {
    return new InputError(`${this.where} could not be written (${message}). Nothing changed; fix that and try again.`);
  }
}

export function bindingsPath(settings: Settings): string {
  return join(settings.state, 'bindings.jsonl');
}
