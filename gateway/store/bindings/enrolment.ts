import { InputError } from '../../config/input-error.ts';
import type { IssuerSettings } from '../../config/settings.ts';
import { EVERYTHING, formatGrant, type Grant, isBranch, parseGrant } from '../../core/access/names.ts';
import { type Change, type Holder, type Kind, parseExpiry } from './row.ts';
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
  const { tenant, redirect_uri } = asked;
  if (tenant !== undefined) requireText('tenant', tenant);
  if (redirect_uri !== undefined && !URL.canParse(requireText('redirect_uri', redirect_uri))) {
    throw new FieldError('redirect_uri', 'not an absolute URI, such as https://app.example.com/callback');
  }
  return {
    action: 'enroll',
    ...holderOf(asked, issuers),
    tenant,
    streams: readStreams(asked),
    expires: asked.expires === undefined ? undefined : readExpiry(asked.expires, now),
    redirect_uri,
  };
}

/** Whom an enrolment is for, or throws {@link FieldError}. */
export function holderOf(asked: Omit<Enrolment, 'streams'>, issuers: readonly IssuerSettings[]): Holder {
  return asked.kind === 'role-grant' ? roleHolder(asked) : bindingHolder(asked, issuers);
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
  const issuer = asked.issuer === undefined ? onlyIssuer(issuers) : issuerNamed(asked.issuer, issuers);
  const subject = subjectFor(issuer, asked.subject);
  if (typeof subject !== 'string') throw new FieldError('subject', subject.problem);
  return { kind: 'binding', issuer: issuer.issuer, subject: requireText('subject', subject) };
}

export function issuerNamed(name: string, issuers: readonly IssuerSettings[]): IssuerSettings {
  const found = issuers.find(({ issuer }) => issuer === name);
  if (found) return found;
  const problem = `${JSON.stringify(name)} is not configured. Give one of these, exactly: ${names(issuers)}`;
  throw new FieldError('issuer', problem);
}

function onlyIssuer(issuers: readonly IssuerSettings[]): IssuerSettings {
  const [only, second] = issuers;
  if (only && !second) return only;
  throw new FieldError('issuer', `required, since a subject belongs to one issuer. Give one of: ${names(issuers)}`);
}

function names(issuers: readonly IssuerSettings[]): string {
  return issuers.map(({ issuer }) => issuer).join(', ');
}

/** Checks a list of `NAME[=CAPABILITY]`, and gives it in its one stored spelling. */
export function readStreams({ kind, streams }: Pick<Enrolment, 'kind' | 'streams'>): string[] {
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
