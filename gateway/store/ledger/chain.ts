import { randomBytes } from 'node:crypto';
import { type Link, type RowFields, type StoredRow, sealRow } from './row.ts';

/** No row joins a segment this long after its first. Pruning relies on it in place of a lock. */
export const SEGMENT_AGE_MS = 60 * 60 * 1000;
export const SEGMENT_BYTES = 16 * 1024 * 1024;

/** Where rows go: files or PostgreSQL. */
export interface Sink {
  /** Makes consecutive rows of one segment durable. After a rejection any first few of them may be stored. */
  write(rows: readonly StoredRow[]): Promise<void>;
  /**
   * After a rejected write: how many of its first rows are stored. The others never will be. `previous` is the row
   * before them in their segment.
   */
  settle(rows: readonly StoredRow[], previous: StoredRow | undefined): Promise<number>;
  /** Whether `settle` stores the rows, where it cannot look for them. */
  readonly settlesByWriting?: boolean;
  /** Rejects if a write would plainly fail. It stores nothing. */
  check(): Promise<void>;
  close(): Promise<void>;
}

/** What a row says, and when that happened. */
export interface TimedFields {
  readonly at: number;
  readonly fields: RowFields;
}

interface OpenSegment {
  readonly name: string;
  readonly firstAt: number;
  bytes: number;
}

/**
 * One process's rows, as segments that each name the last durable row of the one before. A segment ends at its first
 * failed write, so whatever part of that write was stored is a sound end for it, and nothing has to be repaired.
 */
export class Chain {
  readonly #name = `${new Date().toISOString().replace(/[-:]|\.\d+/g, '')}-${randomBytes(6).toString('hex')}`;
  #segments = 0;
  #open: OpenSegment | undefined;
  #head: StoredRow | undefined;
  /** The rows of a write that has not succeeded. */
  #unsettled: readonly StoredRow[] = [];

  constructor(private readonly sink: Sink) {}

  /** Writes rows as one group. Calls must not overlap. */
  append(group: readonly RowFields[], now = Date.now()): Promise<void> {
    return this.appendTimed(
      group.map((fields) => ({ at: now, fields })),
      now,
    );
  }

  /** The same, for rows with times of their own, which must not run backwards. */
  async appendTimed(group: readonly TimedFields[], now = Date.now()): Promise<void> {
    const segment = this.#segmentFor(group[0]?.at ?? now, now);
    const rows: StoredRow[] = [];
    let head = this.#head;
    for (const { at, fields } of group) {
      const place =
        head?.row.segment === segment.name
          ? { seq: head.row.seq + 1, prev: head.row.hash }
          : { seq: 1, prev: '', follows: head && linkTo(head) };
      head = sealRow(fields, { at: new Date(at).toISOString(), segment: segment.name, ...place });
      rows.push(head);
      segment.bytes += Buffer.byteLength(head.line) + 1;
    }
    this.#open = undefined;
    this.#unsettled = rows;
    await this.sink.write(rows);
    this.#unsettled = [];
    this.#open = segment;
    this.#head = head;
  }

  /** After a write that failed: how many of its first rows are stored all the same. */
  async settle(): Promise<number> {
    const rows = this.#unsettled;
    const stored = await this.sink.settle(rows, rows[0]?.row.seq === 1 ? undefined : this.#head);
    this.#unsettled = [];
    this.#head = rows[stored - 1] ?? this.#head;
    return stored;
  }

  #segmentFor(at: number, now: number): OpenSegment {
    const open = this.#open;
    // Readers rely on time never running backwards within a segment.
    const goesBack = this.#head !== undefined && at < Date.parse(this.#head.row.at);
    if (open && open.bytes < SEGMENT_BYTES && now - open.firstAt < SEGMENT_AGE_MS && !goesBack) return open;
    this.#segments += 1;
    return { name: `${this.#name}-${String(this.#segments).padStart(8, '0')}`, firstAt: at, bytes: 0 };
  }
}

function linkTo({ row: { segment, seq, at, hash } }: StoredRow): Link {
  return { segment, seq, at, hash };
}
