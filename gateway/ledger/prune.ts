import type { Settings } from '../config/settings.ts';
import { Chain, SEGMENT_AGE_MS } from './chain.ts';
import { openSink } from './open-ledger.ts';
import { withLedgerStore } from './open-store.ts';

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
      // The record comes first, so that a prune cut short leaves no gap that nothing explains.
      await record(settings, before, segments.length);
      for (const segment of segments) await store.remove(segment);
    }
    return { before, segments };
  });
}

async function record(settings: Settings, before: string, count: number): Promise<void> {
  const sink = await openSink(settings);
  try {
    await new Chain(sink).append([{ kind: 'prune', before, count }]);
  } finally {
    await sink.close();
  }
}
