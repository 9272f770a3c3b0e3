import type { DenialRow, Row } from './row.ts';

/** Which rows. Texts match exactly. Times are milliseconds since the epoch: `since` is in, `until` is out. */
export interface Filter {
  readonly kind?: Row['kind'] | undefined;
  readonly cause?: string | undefined;
  readonly tenant?: string | undefined;
  readonly tool?: string | undefined;
  readonly server?: string | undefined;
  readonly since?: number | undefined;
  readonly until?: number | undefined;
}

/** The members of a filter that are compared as text. */
export const TEXT_FILTERS = ['kind', 'cause', 'tenant', 'tool', 'server'] as const;

/** A row's place in the order of the whole ledger: by time, then segment, then number. */
export interface Position {
  readonly at: number;
  readonly segment: string;
  readonly seq: number;
}

/** The rows of one segment with a number above `after`, up to and including `last`. */
export interface Span {
  readonly segment: string;
  readonly after: number;
  readonly last: number;
}

export interface Selection extends Filter {
  readonly limit: number;
  readonly olderThan?: Position | undefined;
  readonly spans?: readonly Span[];
}

/** The denials of one cause in the bucket that starts at `at`. */
export interface Count {
  readonly at: number;
  readonly cause: string;
  readonly count: number;
}

export interface StoredLine {
  readonly line: string;
  /** What the store searches by, where it keeps that apart from the line. */
  readonly columns?: object;
}

/** The stored ledger, in files or in PostgreSQL. Searches pass over a damaged row; `verifyLedger` finds it. */
export interface LedgerStore {
  find(ref: string): Promise<DenialRow | undefined>;
  /** Newest first. */
  select(selection: Selection): Promise<Row[]>;
  /** Oldest first, then by cause. Buckets start at multiples of their length, and empty ones are left out. */
  counts(filter: Filter, bucketMs: number): Promise<Count[]>;
  /** The most frequent values, most frequent first. */
  names(column: 'tenant' | 'tool', limit: number): Promise<string[]>;
  /** The last row's number in each segment that has a row at or after a time. */
  lastRows(since: number): Promise<Map<string, number>>;
  /** Every segment in order of name, with the time of its last row. */
  segments(): Promise<{ readonly name: string; readonly lastAt: number }[]>;
  /** A segment's complete lines, in order. */
  lines(segment: string): Promise<StoredLine[]>;
  /** The segments whose every row is older than a time, in order of name. It does not hold up a gateway's calls. */
  endedBefore(time: number): Promise<string[]>;
  /** Rejects if `endedBefore` or `remove` would plainly fail. */
  checkRemoval(): Promise<void>;
  remove(segment: string): Promise<void>;
  /** Runs `work` with the store's own time, unless another process is running such work. */
  alone(work: (now: number) => Promise<void>): Promise<void>;
  close(): Promise<void>;
}

export function newestFirst(a: Position, b: Position): number {
  if (a.at !== b.at) return b.at - a.at;
  if (a.segment !== b.segment) return a.segment < b.segment ? 1 : -1;
  return b.seq - a.seq;
}
