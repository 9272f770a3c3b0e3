import { hash as digest } from 'node:crypto';
import { z } from 'zod';
import { InputError } from '../../config/input-error.ts';
import type { LedgerEntry } from './ledger.ts';

export const FORMAT = 1;
export const ACTOR_NOTE = 'attribution, not proof';

/** The most UTF-16 units of one text that a row keeps. */
const TEXT_LIMIT = 256;
const DETAIL_LIMIT = 512;

const time = z.iso.datetime({ precision: 3 });

const fields = z.discriminatedUnion('kind', [
  z.object({
    kind: z.literal('denial'),
    ref: z.string(),
    tool: z.string().nullable(),
    // Not the closed union: a row may outlive its cause, or come from a newer replica.
    cause: z.string(),
    tenant: z.string().nullable(),
    cost: z.literal(0),
    detail: z.record(z.string(), z.string()),
    issuer: z.string().optional(),
    subject: z.string().optional(),
    actor: z.string().optional(),
    actor_note: z.string().optional(),
    shadow: z.literal(true).optional(),
    trace_id: z.string().optional(),
    server: z.string().optional(),
  }),
  z.object({ kind: z.literal('summary'), since: time, count: z.int(), causes: z.record(z.string(), z.int()) }),
  z.object({
    kind: z.literal('outage'),
    since: time,
    count: z.int(),
    /** How many of `count` were not kept to be stored later. Where absent, none was kept. */
    lost: z.int().optional(),
    reason: z.string(),
  }),
  z.object({ kind: z.literal('prune'), before: time, count: z.int() }),
]);

const link = z.object({ segment: z.string(), seq: z.int().positive(), at: time, hash: z.string() });

const chain = z.object({
  v: z.literal(FORMAT),
  at: time,
  segment: z.string(),
  seq: z.int().positive(),
  /** The hash of the row before it in the segment; empty in the first. */
  prev: z.string(),
  /** In a segment's first row: the last row that its process had made durable. */
  follows: link.optional(),
  hash: z.string(),
});

/** What a row says, apart from its time and its place in a chain. */
export type RowFields = z.infer<typeof fields>;
/** Names one row, and so vouches for every row before it. */
export type Link = z.infer<typeof link>;
export type Row = RowFields & z.infer<typeof chain>;
export type DenialRow = Extract<Row, { kind: 'denial' }>;

/** A row and the exact text that is stored, which is what its hash covers. */
export interface StoredRow {
  readonly row: Row;
  readonly line: string;
}

export function denialFields({ ref, cause, detail, tool, caller, shadow, traceId, server }: LedgerEntry): RowFields {
  const details = Object.entries(detail).filter(([, value]) => value !== undefined);
  return {
    kind: 'denial',
    ref,
    tool: tool === undefined ? null : clip(tool),
    cause,
    tenant: caller === undefined ? null : clip(caller.tenant),
    cost: 0,
    detail: Object.fromEntries(details.map(([name, value]) => [name, clip(String(value), DETAIL_LIMIT)])),
    ...(caller !== undefined && { issuer: clip(caller.issuer), subject: clip(caller.subject) }),
    ...(caller?.actor !== undefined && { actor: clip(caller.actor), actor_note: ACTOR_NOTE }),
    ...(shadow && { shadow }),
    ...(traceId !== undefined && { trace_id: clip(traceId) }),
    ...(server !== undefined && { server }),
  };
}

/** Bounds an outsider's text, and replaces the two things that PostgreSQL cannot hold: NUL and a lone surrogate. */
export function clip(text: string, limit = TEXT_LIMIT): string {
  const kept = text.length > limit ? `${text.slice(0, limit - 1)}…` : text;
  return kept.replace(/[\0\p{Cs}]/gu, '\uFFFD');
}

/** Gives a row its hash, which is the last member of the line and covers the line without it. */
export function sealRow(what: RowFields, { at, ...place }: Omit<z.infer<typeof chain>, 'v' | 'hash'>): StoredRow {
  const unsealed = { v: FORMAT, at, ...what, ...place } as const;
  const text = JSON.stringify(unsealed);
  const hash = digest('sha256', text);
  return { row: { ...unsealed, hash }, line: text.slice(0, -1) + hashMember(hash) };
}

/** Whether a line is still what its own hash says. */
export function isIntact(line: string): boolean {
  const end = line.lastIndexOf(',"hash":"');
  return line.slice(end) === hashMember(digest('sha256', `${line.slice(0, end)}}`));
}

/** The row on a line, or nothing if it is damaged or altered. A sound row of a later format is an `InputError`. */
export function parseRow(line: string): Row | undefined {
  if (!isIntact(line)) return undefined;
  let value: { v?: unknown } | null;
  try {
    value = JSON.parse(line);
  } catch {
    return undefined;
  }
  if (typeof value?.v === 'number' && value.v > FORMAT) {
    throw new InputError(`The ledger holds rows of format ${value.v}; this rowfence reads ${FORMAT}. Upgrade it.`);
  }
  return chain.safeParse(value).success && fields.safeParse(value).success ? (value as Row) : undefined;
}

function hashMember(hash: string): string {
  return `,"hash":"${hash}"}`;
}
