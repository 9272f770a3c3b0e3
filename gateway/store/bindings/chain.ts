import { setImmediate } from 'node:timers/promises';
import { InputError } from '../../config/input-error.ts';
import type { NamedKey } from '../../config/keys.ts';
import { type Change, hashLine, isSignedBy, parseRow, type Row, signRow } from './row.ts';

const ROWS_BETWEEN_PAUSES = 1000;

/** The end of a chain: how many rows it has, and the hash of the last. */
export interface Head {
  readonly rows: number;
  readonly hash: string;
}

export const NO_ROWS: Head = { rows: 0, hash: '' };

/** The store was read, and is not what its writers left. */
export class StoreDamage extends InputError {
  constructor(where: string, problem: string) {
    super(`${where}: ${problem}.`);
  }
}

/** Where lines come from, for messages, and whose signatures count. */
export interface Trust {
  readonly where: string;
  readonly keys: readonly NamedKey[];
}

/** The head of a chain that ended at `from` before `rows` were added. */
export function headAfter(rows: readonly Row[], from = NO_ROWS): Head {
  const last = rows.at(-1);
  return last ? { rows: last.seq, hash: last.hash } : from;
}

/** The same for lines that are known to be whole rows. */
export function headAfterLines(lines: readonly string[], from: Head): Head {
  const last = lines.at(-1);
  return last === undefined ? from : { rows: from.rows + lines.length, hash: hashLine(last) };
}

/**
 * Gives the rows that `lines` add to a chain ending at `from`, less those of an unfinished write, or throws
 * {@link StoreDamage}. One signature is checked, the last: through the hashes it vouches for every row before it.
 */
export async function followChain(lines: readonly string[], from: Head, trust: Trust): Promise<Row[]> {
  const rows: Row[] = [];
  for (const line of lines) {
    rows.push(nextRow(line, headAfter(rows, from), trust.where));
    if (rows.length % ROWS_BETWEEN_PAUSES === 0) await setImmediate();
  }
  const [line, row] = [lines.at(-1), rows.at(-1)];
  if (line && row) await requireSignature(line, row, trust);
  return rows.slice(0, rows.findLastIndex(({ more }) => !more) + 1);
}

/** Follows a whole chain that must still hold `known`, and gives the rows after it. */
export async function refollowChain(lines: readonly string[], known: Head, trust: Trust): Promise<Row[]> {
  const rows = await followChain(lines, NO_ROWS, trust);
  if (rows.length < known.rows) {
    const problem = `it has ${rows.length} of the ${known.rows} rows already verified; it was cut, deleted or rolled back`;
    throw new StoreDamage(trust.where, problem);
  }
  if (known.rows > 0 && rows[known.rows - 1]?.hash !== known.hash) {
    throw new StoreDamage(trust.where, `row ${known.rows} is not the one already verified; the store was replaced`);
  }
  return rows.slice(known.rows);
}

/** Throws {@link StoreDamage} unless a trusted key signed the row. */
export async function requireSignature(line: string, row: Row, { where, keys }: Trust): Promise<void> {
  const key = keys.find(({ kid }) => kid === row.kid);
  if (!key) {
    const problem = `row ${row.seq} names the key ${JSON.stringify(row.kid.slice(0, 8))}, which is not trusted`;
    throw new StoreDamage(where, `${problem}; it was forged, or that public key is missing here`);
  }
  if (!(await isSignedBy(line, row, key))) {
    throw new StoreDamage(where, `row ${row.seq} does not match its signature; it was forged or altered`);
  }
}

/** The rows that add `changes` to a chain as one write, and their lines. Readers take all of them or none. */
export async function extendChain(
  from: Head,
  changes: readonly Change[],
  actor: string,
  key: NamedKey,
): Promise<{ lines: string[]; rows: Row[] }> {
  const at = new Date().toISOString();
  const lines: string[] = [];
  const rows: Row[] = [];
  for (const [index, change] of changes.entries()) {
    const more = index < changes.length - 1 || undefined;
    const head = headAfter(rows, from);
    const { line, row } = signRow(change, { seq: head.rows + 1, at, actor, more, prev: head.hash }, key);
    lines.push(line);
    if (rows.push(row) % ROWS_BETWEEN_PAUSES === 0) await setImmediate();
  }
  return { lines, rows };
}

function nextRow(line: string, head: Head, where: string): Row {
  const seq = head.rows + 1;
  const row = parseRow(line);
  if ('problem' in row) throw new StoreDamage(where, `row ${seq} ${row.problem}`);
  if (row.seq !== seq) {
    throw new StoreDamage(
      where,
      `row ${row.seq} stands where row ${seq} belongs; rows were removed, added or reordered`,
    );
  }
  if (row.prev !== head.hash) {
    const problem = seq === 1 ? 'row 1 names a row before it' : `row ${seq} does not name the hash of row ${head.rows}`;
    throw new StoreDamage(where, `${problem}; a row was altered or replaced`);
  }
  return row;
}
