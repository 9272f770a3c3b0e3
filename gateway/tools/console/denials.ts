import { z } from 'zod';
import { InputError } from '../../config/input-error.ts';
import { loadPolicy } from '../../config/policy-file.ts';
import type { Server } from '../../config/settings.ts';
import { type Capability, type Grant, isName } from '../../core/access/names.ts';
import { adviceFor, describeRow, UNKNOWN_REF_REASONS } from '../../store/ledger/describe.ts';
import { refIn } from '../../store/ledger/ledger.ts';
import type { LedgerReader } from '../../store/ledger/reader.ts';
import type { DenialRow, Row } from '../../store/ledger/row.ts';
import type { Answers, LedgerRow, Timeline } from './api.ts';
import { parseInput } from './guard.ts';

const PAGE_ROWS = 50;
const MOST_BUCKETS = 100;
const MINUTE = 60_000;
const DAY = 24 * 60 * MINUTE;
const BUCKETS = [1000, 5000, 15_000, ...[1, 5, 15, 30, 60, 180, 360, 720].map((minutes) => minutes * MINUTE)];
const CURED_BY_A_GRANT = ['unbound', 'empty-slice', 'argument-outside-slice'];

const moment = z.coerce.number().int().min(0).max(Date.UTC(9999, 0)).optional();
const name = z.string().optional();
const query = z.object({ cause: name, tenant: name, tool: name, since: moment, until: moment, cursor: name });

export async function page(ledger: LedgerReader, input: unknown): Promise<Answers['denials']> {
  const { cursor, ...filter } = parseInput(query, input);
  const { rows, next } = await ledger.page(filter, PAGE_ROWS, cursor);
  return { rows: rows.map(listed), next };
}

export async function newer(ledger: LedgerReader, input: unknown): Promise<Answers['denials/newer']> {
  const { cursor, ...filter } = parseInput(query, input);
  const found = await ledger.newer(filter, PAGE_ROWS, cursor);
  return { rows: found.rows.map(listed), cursor: found.cursor, cut: found.rows.length === PAGE_ROWS };
}

/** Counts by cause, in buckets of a round length. With no `since` it starts on the day of the first row. */
export async function timeline(ledger: LedgerReader, input: unknown): Promise<Timeline> {
  const filter = parseInput(query, input);
  const until = filter.until ?? Date.now();
  const since = Math.min(until - 1, filter.since ?? (await ledger.counts(filter, DAY))[0]?.at ?? until - DAY);
  const least = (until - since) / MOST_BUCKETS;
  const bucketMs = BUCKETS.find((length) => length >= least) ?? Math.ceil(least / DAY) * DAY;
  return { since, until, bucketMs, counts: await ledger.counts({ ...filter, since, until }, bucketMs) };
}

export async function explainRef(
  ledger: LedgerReader,
  servers: readonly Server[],
  input: unknown,
): Promise<Answers['denials/ref']> {
  const ref = refIn(parseInput(z.object({ ref: z.string() }), input).ref);
  if (ref === undefined) {
    return { unknown: 'A ref is 32 hexadecimal digits. Paste all of it, or the whole denial.', reasons: [] };
  }
  const row = await ledger.find(ref);
  if (!row) return { unknown: `The ledger has no row for ${ref}. Perhaps:`, reasons: UNKNOWN_REF_REASONS };
  const { at, cause, detail, tool, tenant, issuer, subject, actor, server } = row;
  return {
    ...{ ref, at, cause, detail, tool, tenant, actor, server },
    advice: adviceFor(cause),
    shadow: row.shadow === true,
    holder: subject === undefined ? undefined : { kind: 'binding', issuer, subject },
    trace: row.trace_id,
    // A subject that was cut on its way into the row is another subject.
    lacked: CURED_BY_A_GRANT.includes(cause) && !subject?.endsWith('…') ? lacked(row, servers) : undefined,
  };
}

/** The ledger is shared, so the row need not be of the server that the console was started for. */
function lacked({ tool, server, detail: { slug = '' } }: DenialRow, servers: readonly Server[]): Grant {
  const policy = servers.find(({ path }) => path === server)?.policy;
  // The caller chose the slug, and must not be able to have `*` suggested to the operator.
  return { name: isName(slug) ? slug : '', capability: policy ? needsOf(tool ?? '', policy) : 'read' };
}

/** A policy file that is broken just now must not keep a ref from being explained. */
function needsOf(tool: string, policy: string): Capability {
  try {
    return loadPolicy(policy).tools.get(tool)?.needs ?? 'read';
  } catch (error) {
    if (error instanceof InputError) return 'read';
    throw error;
  }
}

function listed(row: Row): LedgerRow {
  const common = { id: `${row.segment}/${row.seq}`, at: row.at, summary: describeRow(row) };
  if (row.kind !== 'denial') return { ...common, cause: row.kind };
  return { ...common, cause: row.cause, ref: row.ref, tenant: row.tenant, tool: row.tool };
}
