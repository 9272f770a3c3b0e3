import { z } from 'zod';
import { InputError } from '../../config/input-error.ts';
import { refIn } from './ledger.ts';
import { clip, type DenialRow, type Row } from './row.ts';
import type { Count, Filter, LedgerStore } from './store.ts';

/** Callers choose the names of tools, so there can be as many as there are rows. */
const MOST_NAMES = 500;
/** How long after its time a row can still appear, by a slow write or a replica's slow clock, and be seen as new. */
const LATE_MS = 30_000;

const pageCursor = z.object({ at: z.int(), segment: z.string(), seq: z.int32() });
const tailCursor = z.object({ since: z.int(), seen: z.array(z.tuple([z.string(), z.int32()])) });

/** Searches the ledger and cannot change it. Keep one open: on files it keeps an index. Cursors are URL-safe. */
export class LedgerReader {
  constructor(private readonly store: LedgerStore) {}

  /** The row of a ref, given alone or inside a pasted denial. */
  async find(pasted: string): Promise<DenialRow | undefined> {
    const ref = refIn(pasted);
    return ref === undefined ? undefined : this.store.find(ref);
  }

  /** Rows, newest first. While there are older ones, `next` is the cursor that gives them. */
  async page(filter: Filter, limit: number, cursor?: string): Promise<{ rows: Row[]; next: string | undefined }> {
    const olderThan = cursor === undefined ? undefined : decode(cursor, pageCursor);
    const rows = await this.store.select({ ...asStored(filter), limit: limit + 1, olderThan });
    const last = rows.length > limit ? rows[limit - 1] : undefined;
    return {
      rows: rows.slice(0, limit),
      next: last && encode({ at: Date.parse(last.at), segment: last.segment, seq: last.seq }),
    };
  }

  /** Denials by cause in buckets of a whole number of milliseconds, oldest first. Empty buckets are left out. */
  counts(filter: Filter, bucketMs: number): Promise<Count[]> {
    return this.store.counts(asStored(filter), bucketMs);
  }

  /** The tenants and the tools that occur, most frequent first, and at most 500 of each. */
  async names(): Promise<{ tenants: string[]; tools: string[] }> {
    return {
      tenants: await this.store.names('tenant', MOST_NAMES),
      tools: await this.store.names('tool', MOST_NAMES),
    };
  }

  /**
   * The newest `limit` of the rows that appeared since a cursor, and the cursor for the next call. Without a cursor it
   * gives no rows, only the place to start. Replicas' rows do not appear in order of time, so the cursor holds how
   * far each recent segment has been seen.
   */
  async newer(filter: Filter, limit: number, cursor?: string): Promise<{ rows: Row[]; cursor: string }> {
    const since = Date.now() - LATE_MS;
    if (cursor === undefined)
      return { rows: [], cursor: encode({ since, seen: [...(await this.store.lastRows(since))] }) };
    const before = decode(cursor, tailCursor);
    const seen = new Map(before.seen);
    const lastRows = [...(await this.store.lastRows(before.since))];
    const spans = lastRows
      .map(([segment, last]) => ({ segment, after: seen.get(segment) ?? 0, last }))
      .filter(({ after, last }) => last > after);
    const recent = { ...asStored(filter), since: Math.max(before.since, filter.since ?? 0) };
    return {
      rows: await this.store.select({ ...recent, limit, spans }),
      cursor: encode({ since: Math.max(since, before.since), seen: lastRows }),
    };
  }
}

/** A name that was cut on its way into a row is found by its full text too. */
function asStored(filter: Filter): Filter {
  const { cause, tenant, tool } = filter;
  return { ...filter, cause: cause && clip(cause), tenant: tenant && clip(tenant), tool: tool && clip(tool) };
}

function encode(cursor: object): string {
  return Buffer.from(JSON.stringify(cursor)).toString('base64url');
}

function decode<T>(cursor: string, schema: z.ZodType<T>): T {
  try {
    return schema.parse(JSON.parse(Buffer.from(cursor, 'base64url').toString()));
  } catch {
    throw new InputError('That is not a cursor of this ledger. Start again without one.');
  }
}
