import { open } from 'node:fs/promises';
import { onTestFinished, vi } from 'vitest';

/** No test can cut the power. This gives a list that gains `note(stats)` each time a file or folder is synced. */
export async function watchSyncs(note) {
  const handle = await open(process.execPath);
  await handle.close();
  const prototype = Object.getPrototypeOf(handle);
  const { sync } = prototype;
  const notes = [];
  const spy = vi.spyOn(prototype, 'sync').mockImplementation(async function () {
    await sync.call(this);
    notes.push(note(await this.stat()));
  });
  onTestFinished(() => spy.mockRestore());
  return notes;
}
