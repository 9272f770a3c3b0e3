import { trustedKeys } from '../../config/keys.ts';
import type { Settings } from '../../config/settings.ts';
import { followChain, type Head, headAfter, NO_ROWS, requireSignature, StoreDamage, type Trust } from './chain.ts';
import { withRowLog } from './open-store.ts';
import { type Change, holderKey, type Row } from './row.ts';
import type { StoredLines } from './row-log.ts';

/** The stored lines, and the rows in them, verified as for serving. It throws an `InputError` if they cannot be. */
export async function readChain(settings: Settings): Promise<StoredLines & { rows: Row[]; trust: Trust }> {
  const keys = await trustedKeys(settings);
  return withRowLog(settings, async (log) => {
    const stored = await log.read();
    const trust = { where: log.where, keys };
    return { ...stored, trust, rows: await followChain(stored.lines, NO_ROWS, trust) };
  });
}

/** Every verified row of the store, oldest first. */
export async function readRows(settings: Settings): Promise<Row[]> {
  return (await readChain(settings)).rows;
}

/** The latest row of each holder, by {@link holderKey}. */
export function latestRows(rows: readonly Row[]): Map<string, Row> {
  return new Map(rows.map((row) => [holderKey(row), row]));
}

/** Whether a holder's latest row still grants at `now`. */
export function isInForce(row: Change, now: number): boolean {
  return row.action !== 'revoke' && (row.expires === undefined || Date.parse(row.expires) > now);
}

/** One row for each binding and role grant in force at `now`, sorted by kind, issuer and subject. */
export function rowsInForce(rows: readonly Row[], now = Date.now()): Row[] {
  return [...latestRows(rows)]
    .filter(([, row]) => isInForce(row, now))
    .sort(([one], [other]) => (one < other ? -1 : 1))
    .map(([, row]) => row);
}

/** The rows that match every field given, oldest first: with `subject`, that subject's history. */
export function historyOf(
  rows: readonly Row[],
  { kind, issuer, subject }: Partial<Pick<Row, 'kind' | 'issuer' | 'subject'>>,
): Row[] {
  return rows.filter(
    (row) =>
      (kind === undefined || row.kind === kind) &&
      (issuer === undefined || row.issuer === issuer) &&
      (subject === undefined || row.subject === subject),
  );
}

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
