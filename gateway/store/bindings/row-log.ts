/** The stored lines, unverified and in order. */
export interface StoredLines {
  readonly lines: readonly string[];
  /** Whether a last line with no line end was left out. */
  readonly torn: boolean;
}

/** What a writer does with the lines it found: how many are finished rows, and which to add after those. */
export interface Addition {
  readonly after: number;
  readonly lines: readonly string[];
}

/** The place where rows are kept, as commands use it. It knows nothing of what a row means. */
export interface RowLog {
  /** Names the place in messages. It holds no password. */
  readonly where: string;
  /** Creates what is missing, and describes what it made. */
  create(): Promise<string[]>;
  read(): Promise<StoredLines>;
  /** Calls `decide` while no other writer runs, then makes all of its lines durable, or none. */
  append(decide: (lines: readonly string[]) => Promise<Addition>): Promise<void>;
  close(): Promise<void>;
}
