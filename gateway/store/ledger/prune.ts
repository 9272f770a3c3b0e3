import { InputError } from '../../config/input-error.ts';
import type { Settings } from '../../config/settings.ts';
import { closing } from '../waiting.ts';
import { Chain, SEGMENT_AGE_MS } from './chain.ts';
import { openSink, withLedgerStore } from './open-ledger.ts';
import type { RowFields } from './row.ts';
import type { LedgerStore } from './store.ts';

/** A segment with a row this recent may still be open. The second hour allows for clocks that disagree. */
export const ALWAYS_KEPT_MS = 2 * SEGMENT_AGE_MS;

export interface Pruned {
  /** The time that was applied, which is never within `ALWAYS_KEPT_MS` of now. */
  readonly before: string;
  readonly segments: string[];
}

export type PruneFields = Extract<RowFields, { kind: 'prune' }>;

/** Segments are gone, and there was no room for the row that says so. */
export class UnrecordedPrune extends InputError {
  constructor(readonly fields: PruneFields) {
    super(
      `Dropped ${fields.count} segment(s), but the disk is still full, so no row records it. Free more space. ` +
        '"rowfence ledger verify" may call them missing until a later prune drops a segment.',
    );
  }
}

/** Drops the segments whose every row is older than a time. */
export function pruneLedger(settings: Settings, asked: number, dryRun: boolean): Promise<Pruned> {
  return withLedgerStore(settings, (store) => pruneStore(settings, store, asked, dryRun));
}

export async function pruneStore(settings: Settings, store: LedgerStore, asked: number, dryRun = false) {
  const cutoff = Math.min(asked, Date.now() - ALWAYS_KEPT_MS);
  const before = new Date(cutoff).toISOString();
  const segments = await store.endedBefore(cutoff);
  if (!dryRun && segments.length > 0) {
    const fields = { kind: 'prune', before, count: segments.length } as const;
    await store.checkRemoval();
    // The record comes as early as the disk allows, so that a prune cut short leaves no gap that nothing explains.
    let recorded = await recordPrune(settings, fields);
    for (const segment of segments) {
      await store.remove(segment);
      recorded ||= await recordPrune(settings, fields);
    }
    if (!recorded) throw new UnrecordedPrune(fields);
  }
  return { before, segments } satisfies Pruned;
}

/** Gives false if the disk has no room for the row. */
export async function recordPrune(settings: Settings, fields: PruneFields): Promise<boolean> {
  try {
    await closing(await openSink(settings), (sink) => new Chain(sink).append([fields]));
    return true;
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code === 'ENOSPC' || code === 'EDQUOT') return false;
    throw error;
  }
}
