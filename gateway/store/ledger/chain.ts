import { randomBytes } from 'node:crypto';
import { type Link, type RowFields, type StoredRow, sealRow } from './row.ts';

/** No row joins a segment this long after its first. Pruning relies on it in place of a lock. */
export const SEGMENT_AGE_MS = 60 * 60 * 1000;
export const SEGMENT_BYTES = 16 * 1024 * 1024;

/** Where rows go: files or PostgreSQL. */
export interface Sink {
  /** Makes consecutive rows of one segment durable. After a rejection any first few of them may be stored. */
  write(rows: readonly StoredRow[]): Promise<void>;
  /** Rejects if a write would plainly fail. It stores nothing. */
  check(): Promise<void>;
  close(): Promise<void>;
}

interface OpenSegment {
  readonly name: string;
  readonly openedAt: number;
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
  #head: Link | undefined;

  constructor(private readonly sink: Sink) {}

  /** Writes rows as one group. Calls must not overlap. */
  async append(group: readonly RowFields[], now = Date.now()): Promise<void> {
    const segment = this.#segmentAt(now);
    const at = new Date(now).toISOString();
    const rows: StoredRow[] = [];
    let head = this.#head;
    for (const fields of group) {
      const place =
        head?.segment === segment.name ? { seq: head.seq + 1, prev: head.hash } : { seq: 1, prev: '', follows: head };
      const stored = sealRow(fields, { at, segment: segment.name, ...place });
      rows.push(stored);
      segment.bytes += Buffer.byteLength(stored.line) + 1;
      head = { segment: segment.name, seq: place.seq, at, hash: stored.row.hash };
    }
    this.#open = undefined;
    await this.sink.write(rows);
    this.#open = segment;
    this.#head = head;
  }

  #segmentAt(now: number): OpenSegment {
    const open = this.#open;
    // Readers rely on time never running backwards within a segment.
    const clockWentBack = this.#head !== undefined && now < Date.parse(this.#head.at);
    if (open && open.bytes < SEGMENT_BYTES && now - open.openedAt < SEGMENT_AGE_MS && !clockWentBack) return open;
    this.#segments += 1;
    return { name: `${this.#name}-${String(this.#segments).padStart(8, '0')}`, openedAt: now, bytes: 0 };
  }
}
