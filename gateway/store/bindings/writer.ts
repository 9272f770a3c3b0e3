import { InputError } from '../../config/input-error.ts';
import { type NamedKey, signingKey, trustedKeys } from '../../config/keys.ts';
import type { Settings } from '../../config/settings.ts';
import { closing } from '../waiting.ts';
import { extendChain, StoreDamage } from './chain.ts';
import { Holdings } from './holdings.ts';
import { openRowLog } from './open-store.ts';
import type { Change, Row } from './row.ts';
import type { RowLog } from './row-log.ts';

export type Decide = (held: Holdings) => readonly Change[];

/** Signs and appends rows. It reads the store once, and after that only what others add. Calls must not overlap. */
export class Writer {
  readonly held = new Holdings();
  readonly #log: RowLog;

  constructor(private readonly settings: Settings) {
    this.#log = openRowLog(settings);
  }

  /** Brings `held` up to every row that was acknowledged before this call. */
  async catchUp(): Promise<void> {
    const keys = await trustedKeys(this.settings);
    try {
      this.held.add(await this.#log.follow(keys));
    } catch (error) {
      if (!(error instanceof StoreDamage)) throw error;
      // A writer that replaces an unfinished write makes a sound store look damaged, though not to the lock's holder.
      await this.#log.append(keys, async (rows) => {
        this.held.add(rows);
        return [];
      });
    }
  }

  /**
   * Appends the changes that `decide` makes of the latest rows, all or none, with no other writer in between.
   * Once it has resolved they are durable, and the next request of every gateway sees them.
   */
  async write(actor: string, decide: Decide): Promise<readonly Row[]> {
    const { key, keys } = await writingKeys(this.settings);
    let written: readonly Row[] = [];
    // The new signature will vouch for all that it follows, so the log hands out only what it has verified.
    await this.#log.append(keys, async (others) => {
      const changes = decide(this.held.add(others));
      const { lines, rows } = await extendChain(this.held.head, changes, actor, key);
      written = rows;
      return lines;
    });
    this.held.add(written);
    return written;
  }

  close(): Promise<void> {
    return this.#log.close();
  }
}

/** The key that signs, and those that are trusted. They are read for each write, so a rotation needs no restart. */
export async function writingKeys(settings: Settings): Promise<{ key: NamedKey; keys: NamedKey[] }> {
  const [key, keys] = [await signingKey(settings), await trustedKeys(settings)];
  if (keys.some(({ kid }) => kid === key.kid)) return { key, keys };
  throw new InputError(
    `The signing key ${key.kid.slice(0, 8)} is not trusted, so a row of it would deny every request. ` +
      'Add its public key to "keys.trusted", or run "rowfence init" to write it beside the private one.',
  );
}

/** One write by a command: the rows that it added, and what the store held once they were in. */
export function writeRows(
  settings: Settings,
  actor: string,
  decide: Decide,
): Promise<{ written: readonly Row[]; held: Holdings }> {
  return closing(new Writer(settings), async (writer) => {
    // A long history is read before the lock is taken, so that it holds up no other writer.
    await writer.catchUp();
    return { written: await writer.write(actor, decide), held: writer.held };
  });
}
