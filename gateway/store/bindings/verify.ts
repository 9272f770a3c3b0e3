import type { Settings } from '../../config/settings.ts';
import { type Head, headAfter, requireSignature, StoreDamage } from './chain.ts';
import { readChain } from './read-rows.ts';

const SIGNATURES_AT_ONCE = 64;

export interface Verified {
  readonly head: Head;
  /** Rows of keys that are no longer trusted. A later row's signature vouches for them. */
  readonly vouched: number;
  /** Whether the store ends in a write that was never acknowledged. */
  readonly unfinished: boolean;
}

/**
 * Checks the chain and each signature of a trusted key, or throws {@link StoreDamage}. `requiredHead` is the hash of
 * a row that the store must still hold.
 */
export async function verifyStore(settings: Settings, requiredHead?: string): Promise<Verified> {
  const { rows, lines, torn, trust } = await readChain(settings);
  const { where, keys } = trust;
  const checkable = rows.filter((row) => keys.some(({ kid }) => kid === row.kid));
  for (let at = 0; at < checkable.length; at += SIGNATURES_AT_ONCE) {
    const some = checkable.slice(at, at + SIGNATURES_AT_ONCE);
    await Promise.all(some.map((row) => requireSignature(lines[row.seq - 1] ?? '', row, trust)));
  }
  if (requiredHead !== undefined && !rows.some(({ hash }) => hash === requiredHead)) {
    throw new StoreDamage(where, `no row has the hash ${requiredHead}; rows were cut from its end, or it was replaced`);
  }
  return {
    head: headAfter(rows),
    vouched: rows.length - checkable.length,
    unfinished: torn || lines.length > rows.length,
  };
}
