import type { NamedKey } from '../../config/keys.ts';
import type { Row } from './row.ts';

/** The stored lines, unverified and in order. */
export interface StoredLines {
  readonly lines: readonly string[];
  /** Whether a last line with no line end was left out. */
  readonly torn: boolean;
}

/** Given the verified rows that the log had not handed out before, the lines to add after them. */
export type Addition = (rows: readonly Row[]) => Promise<readonly string[]>;

/**
 * The place where rows are kept, as writers use it. It remembers how far it has followed the chain, so a writer that
 * stays open reads only what others have added. Its calls must not overlap.
 */
export interface RowLog {
  /** Names the place in messages. It holds no password. */
  readonly where: string;
  /** Creates what is missing, and describes what it made. */
  create(): Promise<string[]>;
  read(): Promise<StoredLines>;
  /** The verified rows that it has neither handed out nor appended before. It waits for no writer. */
  follow(keys: readonly NamedKey[]): Promise<Row[]>;
  /** Follows the chain and calls `decide` while no other writer runs, then makes all of its lines durable, or none. */
  append(keys: readonly NamedKey[], decide: Addition): Promise<void>;
  close(): Promise<void>;
}
