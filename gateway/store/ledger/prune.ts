import { InputError } from '../../config/input-error.ts';
import type { Settings } from '../../config/settings.ts';
import { Chain, SEGMENT_AGE_MS } from './chain.ts';
import { openSink, withLedgerStore } from './open-ledger.ts';

/** A segment with a row this recent may still be open. The second hour allows for clocks that disagree. */
export const ALWAYS_KEPT_MS = 2 * SEGMENT_AGE_MS;

export interface Pruned {
  /** The time that was applied, which is never within `ALWAYS_KEPT_MS` of now. */
  readonly before: string;
  readonly segments: string[];
}

/** Drops the segments whose every row is older than a time. */
export function pruneLedger(settings: Settings, asked: number, dryRun: boolean): Promise<Pruned> {
  return withLedgerStore(settings, async (store) => {
    const cutoff = Math.min(asked, Date.now() - ALWAYS_KEPT_MS);
    const before = new Date(cutoff).toISOString();
    const segments = (await store.segments()).filter(({ lastAt }) => lastAt < cutoff).map(({ name }) => name);
    if (!dryRun && segments.length > 0) {
      // The record comes as early as the disk allows, so that a prune cut short leaves no gap that nothing explains.
      let recorded = await record(settings, before, segments.length);
      for (const segment of segments) {
        await store.remove(segment);
        recorded ||= await record(settings, before, segments.length);
      }
      if (!recorded) {
        throw new InputError(
          `Dropped ${segments.length} segment(s), but the disk is still full, so no row records it. Free more space. ` +
            '"rowfence ledger verify" may call them missing until a later prune drops a segment.',
        );
      }
    }
    return { before, segments };
  });
}

/** Gives false if the disk has no room for the row. */
async function record(settings: Settings, before: string, count: number): Promise<boolean> {
  const sink = await openSink(settings);
  try {
    await new Chain(sink).append([{ kind: 'prune', before, count }]);
    return true;
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code === 'ENOSPC' || code === 'EDQUOT') return false;
    throw error;
  } finally {
    await sink.close();
  }
}
