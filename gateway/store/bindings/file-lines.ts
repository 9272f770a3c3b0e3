import type { FileHandle } from 'node:fs/promises';
import { join } from 'node:path';
import type { Settings } from '../../config/settings.ts';
import { LINE_FEED, linesOf } from '../files.ts';
import { StoreDamage } from './chain.ts';
import type { StoredLines } from './row-log.ts';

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
