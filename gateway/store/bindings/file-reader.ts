import { createHash, type Hash } from 'node:crypto';
import type { Stats } from 'node:fs';
import type { FileHandle } from 'node:fs/promises';
import { LINE_FEED, linesOf } from '../files.ts';
import { followChain, type Head, refollowChain, StoreDamage, type Trust } from './chain.ts';
import type { Row } from './row.ts';
import type { StoredLines } from './row-log.ts';

export const MAX_FILE_BYTES = 2 ** 30;
const CHUNK_BYTES = 2 ** 20;

export interface FileLines extends StoredLines {
  /** For each line, the offset just past its line end. */
  readonly ends: readonly number[];
}

/** The bytes at the start of a store whose rows have been verified. */
export class VerifiedBytes {
  length = 0;
  #hash = createHash('sha256');

  /** Parses only what follows `head`, if the verified bytes are still there, each one; otherwise the whole file. */
  async follow(file: FileHandle, head: Head, trust: Trust): Promise<Row[]> {
    const intact = (await hashPrefix(file, this.length)).digest().equals(this.#hash.copy().digest());
    const bytes = await readFrom(file, intact ? this.length : 0, trust.where);
    const { lines, ends } = splitLines(bytes, trust.where);
    const rows = await (intact ? followChain : refollowChain)(lines, head, trust);
    if (!intact) [this.length, this.#hash] = [0, createHash('sha256')];
    this.add(bytes.subarray(0, ends[(intact ? 0 : head.rows) + rows.length - 1] ?? 0));
    return rows;
  }

  add(bytes: Buffer): void {
    this.#hash.update(bytes);
    this.length += bytes.length;
  }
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

/** Whoever edits a file can put its `mtime` back, but not its `ctime`. */
export function isUnchanged(before: Stats | undefined, now: Stats | undefined): boolean {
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
