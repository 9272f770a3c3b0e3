import { InputError } from '../../config/input-error.ts';
import { signingKey, trustedKeys } from '../../config/keys.ts';
import type { Settings } from '../../config/settings.ts';
import { extendChain, followChain, headAfter, NO_ROWS } from './chain.ts';
import { withRowLog } from './open-store.ts';
import type { Change, Row } from './row.ts';

/**
 * Appends the changes that `decide` makes of the verified rows, all or none, with no other writer in between.
 * Once it has resolved they are durable, and the next request of every gateway sees them.
 */
export async function writeRows(
  settings: Settings,
  actor: string,
  decide: (rows: readonly Row[]) => readonly Change[],
): Promise<readonly Change[]> {
  const [key, keys] = [await signingKey(settings), await trustedKeys(settings)];
  if (!keys.some(({ kid }) => kid === key.kid)) {
    throw new InputError(
      `The signing key ${key.kid.slice(0, 8)} is not trusted, so a row of it would deny every request. ` +
        'Add its public key to "keys.trusted", or run "rowfence init" to write it beside the private one.',
    );
  }
  let changes: readonly Change[] = [];
  await withRowLog(settings, (log) =>
    log.append(async (lines) => {
      // The new signature will vouch for all that it follows, so that must be sound first.
      const rows = await followChain(lines, NO_ROWS, { where: log.where, keys });
      changes = decide(rows);
      return { after: rows.length, lines: await extendChain(headAfter(rows), changes, actor, key) };
    }),
  );
  return changes;
}
