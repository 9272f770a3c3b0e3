import { hash, sign } from 'node:crypto';
import { base64url, errors, flattenedVerify } from 'jose';
import { z } from 'zod';
import type { NamedKey } from '../../config/keys.ts';
import { type Grant, parseGrant } from '../../core/access/names.ts';

const FORMAT_VERSION = 1;
const JWS_HEADER = { alg: 'EdDSA' };
const ENCODED_JWS_HEADER = base64url.encode(JSON.stringify(JWS_HEADER));
// The last of the 86 characters has four spare bits. Were they free, one signature would have several spellings.
const SIGNATURE_MEMBER = /^,"sig":"[\w-]{85}[AQgw]"\}$/;
const SIGNATURE_MEMBER_LENGTH = ',"sig":""}'.length + 86;

export const KINDS = ['binding', 'role-grant'] as const;
export type Kind = (typeof KINDS)[number];

const rowSchema = z.strictObject({
  v: z.literal(FORMAT_VERSION),
  seq: z.int().positive(),
  at: z.iso.datetime(),
  actor: z.string(),
  action: z.enum(['enroll', 'revoke', 'clear']),
  kind: z.enum(KINDS),
  issuer: z.string().optional(),
  subject: z.string(),
  tenant: z.string().optional(),
  streams: z.array(z.string().refine((stream) => !('problem' in parseGrant(stream)))),
  expires: z.iso.datetime().optional(),
  redirect_uri: z.string().optional(),
  /** The write goes on in the next row, and this one counts only once that write is whole. */
  more: z.literal(true).optional(),
  prev: z.string(),
  kid: z.string(),
  sig: z.string(),
});

/** A row as it is stored, with the hash of its line. */
export type Row = Readonly<z.infer<typeof rowSchema>> & { readonly hash: string };

/** What a row is about. Of the rows about one holder, the latest wins. */
export type Holder = Pick<Row, 'kind' | 'issuer' | 'subject'>;

/** What a writer decides; the chain adds the rest of a row. `clear` keeps a binding and takes its streams. */
export type Change = Holder & Pick<Row, 'action' | 'tenant' | 'streams' | 'expires' | 'redirect_uri'>;

/** Equal for two rows exactly when they are about one holder. */
export function holderKey({ kind, issuer, subject }: Holder): string {
  return JSON.stringify([kind, issuer, subject]);
}

export function revocation({ kind, issuer, subject }: Holder): Change {
  return { action: 'revoke', kind, issuer, subject, streams: [] };
}

/** Whether writing `change` after `row` would leave its holder as it is. */
export function grantsTheSame(row: Change, change: Change): boolean {
  return (
    row.action === change.action &&
    row.tenant === change.tenant &&
    row.expires === change.expires &&
    row.redirect_uri === change.redirect_uri &&
    row.streams.join() === change.streams.join()
  );
}

export function grantsOf({ streams }: { readonly streams: readonly string[] }): Grant[] {
  return streams.map(parseGrant).filter((grant) => 'name' in grant);
}

export function hashLine(line: string): string {
  return hash('sha256', line);
}

/** Reads one line, or says what is wrong with it. The signature is not checked. */
export function parseRow(line: string): Row | { readonly problem: string } {
  let json: { v?: unknown } | null;
  try {
    json = JSON.parse(line);
  } catch {
    return { problem: 'is not one JSON object in UTF-8; it was cut, edited, reformatted or saved in another encoding' };
  }
  if (typeof json?.v === 'number' && json.v > FORMAT_VERSION) {
    return { problem: `has format version ${json.v}, which needs a newer rowfence` };
  }
  const { data } = rowSchema.safeParse(json);
  if (!data || !SIGNATURE_MEMBER.test(line.slice(-SIGNATURE_MEMBER_LENGTH))) {
    return { problem: 'is not a signed row as rowfence writes them; it was forged, edited or reformatted' };
  }
  return Object.assign(data, { hash: hashLine(line) });
}

/** Writes a row's line: its JSON, with a signature over exactly that text added as the last member. */
export function signRow(
  change: Change,
  { seq, at, actor, more, prev }: Pick<Row, 'seq' | 'at' | 'actor' | 'more' | 'prev'>,
  { kid, key }: NamedKey,
): { line: string; row: Row } {
  const { action, kind, issuer, subject, tenant, streams, expires, redirect_uri } = change;
  const signed = {
    v: FORMAT_VERSION,
    seq,
    at,
    actor,
    action,
    kind,
    issuer,
    subject,
    tenant,
    streams,
    expires,
    redirect_uri,
    more,
    prev,
    kid,
  } as const;
  const body = JSON.stringify(signed);
  // RFC 7515 §5.1. Through WebCrypto, each signature would also pay for a trip to another thread.
  const input = `${ENCODED_JWS_HEADER}.${Buffer.from(body).toString('base64url')}`;
  const sig = sign(null, Buffer.from(input), key).toString('base64url');
  const line = `${body.slice(0, -1)},"sig":"${sig}"}`;
  return { line, row: Object.assign(signed, { sig, hash: hashLine(line) }) };
}

/** Whether `key` made the signature of a line that {@link parseRow} has read as `row`. */
export async function isSignedBy(line: string, row: Row, { key }: NamedKey): Promise<boolean> {
  const payload = Buffer.from(`${line.slice(0, -SIGNATURE_MEMBER_LENGTH)}}`).toString('base64url');
  try {
    await flattenedVerify({ protected: ENCODED_JWS_HEADER, payload, signature: row.sig }, key);
    return true;
  } catch (error) {
    if (error instanceof errors.JWSSignatureVerificationFailed) return false;
    throw error;
  }
}

const UNIT_MS: Readonly<Record<string, number>> = { s: 1e3, m: 60e3, h: 3600e3, d: 86_400e3, w: 604_800e3 };
const DURATION = /^(\d+)([smhdw])$/;
const LAST_MOMENT = Date.parse('9999-12-31T23:59:59.999Z');

// A time with no zone is left out: it means another moment on each machine.
const moment = z.union([
  z.iso.date(),
  z.iso.datetime({ offset: true }),
  z.iso.datetime({ offset: true, precision: -1 }),
]);

export function isDuration(text: string): boolean {
  return DURATION.test(text);
}

/** Reads a date (its start, in UTC), a time with a zone, or a duration from `now`. Gives it in UTC, if it is one. */
export function parseExpiry(text: string, now: number): string | undefined {
  const [, count, unit = ''] = DURATION.exec(text) ?? [];
  const at = moment.safeParse(text).success ? Date.parse(text) : now + Number(count) * Number(UNIT_MS[unit]);
  return at <= LAST_MOMENT ? new Date(at).toISOString() : undefined;
}
