import { type FileHandle, open } from 'node:fs/promises';
import { closing } from './waiting.ts';

export const LINE_FEED = 0x0a;

/** Runs `use` on an open file, and closes it. */
export async function withFile<T>(path: string, flags: string, use: (file: FileHandle) => Promise<T>): Promise<T> {
  return closing(await open(path, flags), use);
}

/** A new file's name is durable only once its folder has been synced. */
export function syncFolder(folder: string): Promise<void> {
  return withFile(folder, 'r', (handle) => handle.sync());
}

/** A last line with no line end was never acknowledged, so it is no line. Trimming drops a CR or a byte-order mark. */
export function* linesOf(bytes: Buffer): Generator<{ line: string; start: number; end: number }> {
  let start = 0;
  for (let feed = bytes.indexOf(LINE_FEED); feed >= 0; feed = bytes.indexOf(LINE_FEED, start)) {
    const line = bytes.toString('utf8', start, feed).trim();
    if (line !== '') yield { line, start, end: feed + 1 };
    start = feed + 1;
  }
}
