import { CAPABILITIES, formatGrant, parseGrant } from '../../core/access/names.ts';
import { Slice } from '../../core/access/slice.ts';
import { FieldError, readStreams } from './enrolment.ts';
import { type Change, grantsOf, type Kind } from './row.ts';

/** Names to give and to take, which leaves the rest of a row as it is. */
export interface Amendment {
  /** Each `NAME=CAPABILITY`. */
  readonly grant: readonly string[];
  readonly ungrant: readonly string[];
}

/** Checks an amendment as it was typed, or throws {@link FieldError}. */
export function readAmendment(kind: Kind, { grant = [], ungrant = [] }: Partial<Amendment>): Amendment {
  const streams = grant.length > 0 ? readStreams({ kind, streams: grant }) : [];
  const granted = new Set(grantsOf({ streams }).map(({ name }) => name));
  for (const name of ungrant) {
    const read = parseGrant(name);
    if ('problem' in read) throw new FieldError('streams', read.problem);
    if (read.name !== name) {
      throw new FieldError(
        'streams',
        `${read.name} is taken away whole. Leave the capability out, or grant a lower one`,
      );
    }
    if (granted.has(name)) throw new FieldError('streams', `${name} is both granted and taken away. Keep one`);
  }
  return { grant: streams, ungrant };
}

/** What `row`, which is in force, becomes. It throws {@link FieldError} if that is no legal set of streams. */
export function amend(row: Change, { grant, ungrant }: Amendment): Change {
  const replaced = new Set([...ungrant, ...grantsOf({ streams: grant }).map(({ name }) => name)]);
  const kept = grantsOf(row).filter(({ name }) => !replaced.has(name));
  const streams = [...kept.map(formatGrant), ...grant];
  return streams.length === 0
    ? emptied(row)
    : { ...row, action: 'enroll', streams: readStreams({ kind: row.kind, streams }) };
}

/** Keeps a holder, with its label and its expiry, and takes its streams. */
export function emptied(row: Change): Change {
  return { ...row, action: 'clear', streams: [] };
}

/** Says where an amendment took less away than it may seem to have, since other names overlap the ones given. */
export function overlapWarnings(after: Change, { grant, ungrant }: Amendment): string[] {
  const slice = new Slice(grantsOf(after));
  const heldAt = (name: string) => CAPABILITIES.findLast((needs) => slice.covers(name, needs));
  const advice = 'Only the names given change.';
  const lowered = grantsOf({ streams: grant }).filter(({ name, capability }) => heldAt(name) !== capability);
  const covered = [...ungrant.filter(heldAt), ...lowered.map(({ name }) => name)];
  const under = slice.intersect(new Slice(ungrant.map((name) => ({ name, capability: 'admin' })))).names('read');
  const given = new Set([...ungrant, ...grantsOf({ streams: grant }).map(({ name }) => name)]);
  return [
    ...covered.map((name) => `${name} is still held at ${heldAt(name)}, through a wider name. ${advice}`),
    ...under.filter((name) => !given.has(name)).map((name) => `${name} is still held, by its own name. ${advice}`),
  ];
}
