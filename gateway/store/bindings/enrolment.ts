import { InputError } from '../../config/input-error.ts';
import { signingKey, trustedKeys } from '../../config/keys.ts';
import type { IssuerSettings, Settings } from '../../config/settings.ts';
import { EVERYTHING, formatGrant, type Grant, isBranch, parseGrant } from '../../core/access/names.ts';
import { extendChain, followChain, headAfter, NO_ROWS } from './chain.ts';
import { withRowLog } from './open-store.ts';
import { type Change, type Holder, type Kind, parseExpiry, type Row } from './row.ts';
import { canonicalSubject, subjectFor } from './subject.ts';

const MAX_TEXT_LENGTH = 2048;

/** What a person asks for, as typed: the flags of `enroll`, or one entry of an `apply` file. */
export interface Enrolment {
  readonly kind: Kind;
  readonly subject: string;
  readonly issuer?: string;
  readonly tenant?: string;
  readonly streams: readonly string[];
  readonly expires?: string;
  readonly redirect_uri?: string;
}

type Field = keyof Enrolment | 'actor';

/** A value that cannot be taken. The message does not name the field, since a flag and a key spell it differently. */
export class FieldError extends InputError {
  constructor(
    readonly field: Field,
    problem: string,
  ) {
    super(`${problem}.`);
  }
}

/** Checks an enrolment and gives it in its one stored spelling, or throws {@link FieldError}. */
export function toChange(asked: Enrolment, issuers: readonly IssuerSettings[], now: number): Change {
  const { kind, tenant, redirect_uri } = asked;
  if (tenant !== undefined) requireText('tenant', tenant);
  if (redirect_uri !== undefined && !URL.canParse(requireText('redirect_uri', redirect_uri))) {
    throw new FieldError('redirect_uri', 'not an absolute URI, such as https://app.example.com/callback');
  }
  return {
    action: 'enroll',
    ...(kind === 'role-grant' ? roleHolder(asked) : bindingHolder(asked, issuers)),
    tenant,
    streams: readStreams(asked),
    expires: asked.expires === undefined ? undefined : readExpiry(asked.expires, now),
    redirect_uri,
  };
}

/** Throws {@link FieldError} for a change that would be over before it began. */
export function requireFuture({ expires }: Change, now: number): void {
  if (expires !== undefined && Date.parse(expires) <= now) {
    throw new FieldError('expires', `${expires} has passed. Give a later time, or revoke the subject`);
  }
}

/** Whom a revocation may mean, the literal reading first. Its issuer need not be configured any more. */
export function holdersMeant(asked: Holder, issuers: readonly IssuerSettings[]): Holder[] {
  if (asked.kind === 'role-grant') return [roleHolder(asked)];
  const issuer = asked.issuer ?? onlyIssuer(issuers).issuer;
  return [asked.subject, canonicalSubject(asked.subject)].map((subject) => ({ kind: 'binding', issuer, subject }));
}

/** Refuses text that would look like other text, or like none. */
export function requireText(field: Field, text: string): string {
  if (text === '') throw new FieldError(field, 'it is empty. Give a value');
  if (text.length > MAX_TEXT_LENGTH) throw new FieldError(field, `longer than ${MAX_TEXT_LENGTH} characters`);
  if (text !== text.trim() || /\p{Cc}/u.test(text)) {
    throw new FieldError(field, `${JSON.stringify(text)} has a control character, or space at one end. Remove it`);
  }
  return text;
}

function roleHolder(asked: Omit<Enrolment, 'streams'>): Holder {
  for (const field of ['issuer', 'tenant', 'redirect_uri'] as const) {
    if (asked[field] !== undefined) throw new FieldError(field, 'a role grant has none. Leave it out');
  }
  if (!isBranch(requireText('subject', asked.subject))) {
    throw new FieldError('subject', 'the subject of a role grant is a branch, which ends in "/", such as acmeCo/');
  }
  return { kind: 'role-grant', subject: asked.subject };
}

/** The issuer and subject under which a binding is kept. */
export function bindingHolder(
  asked: Pick<Enrolment, 'issuer' | 'subject'>,
  issuers: readonly IssuerSettings[],
): Holder {
  const issuer = asked.issuer === undefined ? onlyIssuer(issuers) : issuers.find((one) => one.issuer === asked.issuer);
  if (!issuer) {
    const problem = `${JSON.stringify(asked.issuer)} is not configured. Give one of these, exactly: ${names(issuers)}`;
    throw new FieldError('issuer', problem);
  }
  const subject = subjectFor(issuer, asked.subject);
  if (typeof subject !== 'string') throw new FieldError('subject', subject.problem);
  return { kind: 'binding', issuer: issuer.issuer, subject: requireText('subject', subject) };
}

function onlyIssuer(issuers: readonly IssuerSettings[]): IssuerSettings {
  const [only, second] = issuers;
  if (only && !second) return only;
  throw new FieldError('issuer', `required, since a subject belongs to one issuer. Give one of: ${names(issuers)}`);
}

function names(issuers: readonly IssuerSettings[]): string {
  return issuers.map(({ issuer }) => issuer).join(', ');
}

function readStreams({ kind, streams }: Enrolment): string[] {
  if (streams.length === 0) {
    throw new FieldError('streams', "required. Name one or more streams, or '*' alone for every row");
  }
  const grants = new Map<string, Grant>();
  for (const grant of streams.map(parseGrant)) {
    if ('problem' in grant) throw new FieldError('streams', grant.problem);
    if ((grants.get(grant.name) ?? grant).capability !== grant.capability) {
      throw new FieldError('streams', `${grant.name} is given at two capabilities. Keep one`);
    }
    grants.set(grant.name, grant);
  }
  if (grants.has(EVERYTHING) && kind === 'role-grant') {
    throw new FieldError('streams', "a role grant cannot grant '*'. Name the branches or streams");
  }
  if (grants.has(EVERYTHING) && grants.size > 1) {
    throw new FieldError('streams', "'*' is every row and stands alone. Give either it or names");
  }
  return [...grants.values()].map(formatGrant).sort();
}

function readExpiry(text: string, now: number): string {
  const expires = parseExpiry(text, now);
  if (expires) return expires;
  throw new FieldError(
    'expires',
    `${JSON.stringify(text)} is not one clear moment. Give a date (2031-01-31), a time with its zone ` +
      '(2031-01-31T17:00:00Z) or a duration in s, m, h, d or w (30d)',
  );
}

/**
 * Appends the changes that `decide` makes of the verified rows, all or none, with no other writer in between.
 * Once it has resolved they are durable, and the next request of every gateway sees them.
 */
export async function writeRows(
  settings: Settings,
  actor: string,
  decide: (rows: readonly Row[]) => readonly Change[],
): Promise<readonly Change[]> {
  const [key, keys] = [await signingKey(settings), await trustedKeys(settings)];
  if (!keys.some(({ kid }) => kid === key.kid)) {
    throw new InputError(
      `The signing key ${key.kid.slice(0, 8)} is not trusted, so a row of it would deny every request. ` +
        'Add its public key to "keys.trusted", or run "rowfence init" to write it beside the private one.',
    );
  }
  let changes: readonly Change[] = [];
  await withRowLog(settings, (log) =>
    log.append(async (lines) => {
      // The new signature will vouch for all that it follows, so that must be sound first.
      const rows = await followChain(lines, NO_ROWS, { where: log.where, keys });
      changes = decide(rows);
      return { after: rows.length, lines: await extendChain(headAfter(rows), changes, actor, key) };
    }),
  );
  return changes;
}
