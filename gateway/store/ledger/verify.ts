import { isDeepStrictEqual } from 'node:util';
import { columnsOf } from './postgres-sink.ts';
import { type Link, parseRow, type Row } from './row.ts';
import type { LedgerStore, StoredLine } from './store.ts';

export interface Break {
  /** A segment and perhaps a row's number in it, or a head that was asked for. */
  readonly where: string;
  readonly problem: string;
}

export interface Verdict {
  readonly segments: number;
  readonly rows: number;
  /** The hash of the last row of each segment that no other follows. Only a copy kept elsewhere vouches for these. */
  readonly heads: string[];
  /** The first break in each broken segment. */
  readonly breaks: Break[];
}

/** Checks every chain, and that the rows with the `required` hashes are there. Gateways may write and prune meanwhile. */
export async function verifyLedger(store: LedgerStore, required: readonly string[] = []): Promise<Verdict> {
  const segments = await store.segments();
  const unseen = new Set(required);
  const awaited = new Map<string, Link[]>();
  const read = new Set<string>();
  const heads: string[] = [];
  const breaks: Break[] = [];
  let count = 0;
  let prunedBefore = '';

  // A segment follows one with a lower name, so going backwards meets each link before the row that it names.
  for (const { name } of segments.toReversed()) {
    const lines = await store.lines(name);
    // One that has gone since the listing is judged like one that had gone before.
    if (lines.length === 0) continue;
    const { rows, problem } = soundRows(name, lines);
    const links = awaited.get(name) ?? [];
    awaited.delete(name);
    const unmet = links.find((link) => rows[link.seq - 1]?.hash !== link.hash);
    if (problem) breaks.push({ where: `${name}, row ${rows.length + 1}`, problem });
    else if (unmet) breaks.push({ where: `${name}, row ${unmet.seq}`, problem: describeUnmet(unmet, rows) });

    const follows = rows[0]?.follows;
    if (follows) awaited.set(follows.segment, [...(awaited.get(follows.segment) ?? []), follows]);
    for (const row of rows) {
      unseen.delete(row.hash);
      if (row.kind === 'prune' && row.before > prunedBefore) prunedBefore = row.before;
    }
    const last = rows.at(-1);
    if (last && links.length === 0) heads.push(last.hash);
    count += rows.length;
    read.add(name);
  }

  const wasPruned = (links: Link[]) => links.every((link) => link.at < prunedBefore);
  if (![...awaited.values()].every(wasPruned)) {
    // A prune that began after the listing has its row in a segment of its own.
    for (const { name } of (await store.segments()).filter(({ name }) => !read.has(name))) {
      const [row] = soundRows(name, (await store.lines(name)).slice(0, 1)).rows;
      if (row?.kind === 'prune' && row.before > prunedBefore) prunedBefore = row.before;
    }
  }

  for (const [name, links] of awaited) {
    if (wasPruned(links)) continue;
    breaks.push({ where: name, problem: 'the segment is missing: a later one follows it, and no prune dropped it' });
  }
  for (const hash of unseen) breaks.push({ where: `head ${hash}`, problem: 'no sound row has this hash' });
  return { segments: read.size, rows: count, heads, breaks: breaks.sort((a, b) => (a.where < b.where ? -1 : 1)) };
}

/** A segment's rows up to the first that is wrong, and what is wrong with that one. */
export function soundRows(segment: string, lines: readonly StoredLine[]): { rows: Row[]; problem?: string } {
  const rows: Row[] = [];
  for (const { line, columns } of lines) {
    const row = parseRow(line);
    if (!row) return { rows, problem: 'the row was altered or damaged: it is not what its hash says' };
    if (row.segment !== segment) return { rows, problem: `the row belongs to segment ${row.segment}` };
    if (row.seq !== rows.length + 1) return { rows, problem: `row ${row.seq} is here: rows were removed or moved` };
    if (row.prev !== (rows.at(-1)?.hash ?? '')) return { rows, problem: 'the row before it was replaced' };
    if (columns && !isDeepStrictEqual(columns, columnsOf(row))) {
      return { rows, problem: 'its columns were altered: they differ from its line' };
    }
    rows.push(row);
  }
  return { rows };
}

function describeUnmet(link: Link, rows: readonly Row[]): string {
  return rows.length < link.seq
    ? `a later segment follows this row, but the segment was cut after row ${rows.length}`
    : 'the row was replaced: a later segment follows one with another hash';
}
