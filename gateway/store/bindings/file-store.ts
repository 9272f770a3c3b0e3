import { createHash, type Hash } from 'node:crypto';
import { type Stats, statSync } from 'node:fs';
import type { FileHandle } from 'node:fs/promises';
import type { NamedKey } from '../../config/keys.ts';
import type { Grants } from '../../core/access/principal.ts';
import type { Denial } from '../../core/denial.ts';
import { withFile } from '../files.ts';
import { sharedRun } from '../waiting.ts';
import { type BindingStore, failed, holds, SOUND, unusable, type Verdict } from './binding-store.ts';
import { followChain, type Head, refollowChain, type Trust } from './chain.ts';
import { CHUNK_BYTES, readFrom, splitLines } from './file-log.ts';
import { GrantTable } from './grant-table.ts';

/** File times move in ticks of up to 10 ms, so a second change this soon after a first may leave them as they are. */
const CLOCK_TICK_MS = 12;
const READ_ATTEMPTS = 3;

/** Serves from `bindings.jsonl`. While the file's `stat` stays the same, it reads nothing. */
export class FileStore implements BindingStore {
  readonly #table = new GrantTable();
  readonly #sharedStat = sharedRun(async () => this.#stat());
  readonly #refresh = sharedRun(() => this.#look());
  /** The bytes that hold the rows in the table. */
  #verified = { length: 0, digest: createHash('sha256').digest() };
  #last: { readonly stats: Stats | undefined; readonly verdict: Verdict } | undefined;

  constructor(
    private readonly path: string,
    private readonly trustedKeys: () => Promise<NamedKey[]>,
  ) {}

  async current(): Promise<Grants | Denial> {
    try {
      const verdict = this.#standing(await this.#sharedStat()) ?? (await this.#refresh());
      return verdict.denial ?? this.#table.expire(Date.now());
    } catch (error) {
      return unusable(error);
    }
  }

  head(): Head {
    return this.#table.head;
  }

  async close(): Promise<void> {}

  #stat(): Stats | undefined {
    return statSync(this.path, { throwIfNoEntry: false });
  }

  /** The last verdict, if it still holds for the file as it is now. */
  #standing(stats: Stats | undefined): Verdict | undefined {
    const last = this.#last;
    return last && isUnchanged(last.stats, stats) && holds(last.verdict) ? last.verdict : undefined;
  }

  async #look(attempt = 1): Promise<Verdict> {
    const stats = this.#stat();
    const standing = this.#standing(stats);
    if (standing) return standing;
    const settled = !stats || Math.abs(Date.now() - stats.ctimeMs) > CLOCK_TICK_MS;
    const began = performance.now();
    const verdict = await this.#read(stats).then(
      () => SOUND,
      (error) => failed(error, began),
    );
    this.#last = settled ? { stats, verdict } : undefined;
    // A writer that replaces an unfinished write while it is being read makes a sound file look damaged.
    const raced = verdict.denial && attempt < READ_ATTEMPTS && !isUnchanged(stats, this.#stat());
    return raced ? this.#look(attempt + 1) : verdict;
  }

  async #read(stats: Stats | undefined): Promise<void> {
    const trust = { where: this.path, keys: await this.trustedKeys() };
    if (stats) await withFile(this.path, 'r', (file) => this.#catchUp(file, trust));
    else await refollowChain([], this.#table.head, trust);
  }

  /** Parses only what is new, if what was verified is still there byte for byte; otherwise the whole file. */
  async #catchUp(file: FileHandle, trust: Trust): Promise<void> {
    const { head } = this.#table;
    const prefix = await hashPrefix(file, this.#verified.length);
    const intact = prefix.copy().digest().equals(this.#verified.digest);
    const start = intact ? this.#verified.length : 0;
    const bytes = await readFrom(file, start, this.path);
    const { lines, ends } = splitLines(bytes, this.path);
    const rows = await (intact ? followChain : refollowChain)(lines, head, trust);

    const finished = bytes.subarray(0, ends[(intact ? 0 : head.rows) + rows.length - 1] ?? 0);
    const digest = (intact ? prefix : createHash('sha256')).update(finished).digest();
    this.#verified = { length: start + finished.length, digest };
    this.#table.add(rows);
  }
}

/** Whoever edits a file can put its `mtime` back, but not its `ctime`. */
function isUnchanged(before: Stats | undefined, now: Stats | undefined): boolean {
  if (!before || !now) return before === now;
  return (
    before.ctimeMs === now.ctimeMs &&
    before.mtimeMs === now.mtimeMs &&
    before.size === now.size &&
    before.ino === now.ino
  );
}

async function hashPrefix(file: FileHandle, length: number): Promise<Hash> {
  const hash = createHash('sha256');
  const chunk = Buffer.allocUnsafe(Math.min(length, CHUNK_BYTES));
  for (let at = 0; at < length; at += CHUNK_BYTES) {
    const { bytesRead } = await file.read(chunk, 0, Math.min(CHUNK_BYTES, length - at), at);
    hash.update(chunk.subarray(0, bytesRead));
  }
  return hash;
}
