import { isStream } from './access/names.ts';
import type { Principal } from './access/principal.ts';
import { Denial } from './denial.ts';
import type { Headers, ReceivedHeaders } from './headers.ts';
import { confirm, type Permit } from './permit.ts';
import { isPublic } from './policy/policy.ts';

// Whose secret a permit's request carries, and how. No denial here may quote a secret.

/** What the choice of a secret depends on. */
export type Bearing = Pick<Permit, 'principal' | 'decision' | 'passthrough'>;

/** Where an HTTP upstream reads the secret. */
export interface SecretHeader {
  /** In lower case. */
  readonly header: string;
  readonly template: string;
  /** The secret is a stream's, and not the caller's own. */
  readonly isPerStream: boolean;
}

const SESSION = 'mcp-session-id';

/** Servers trim a header's value, and disagree on bytes outside ASCII. */
const HEADER_VALUE = /^(?! )[\x20-\x7e]+(?<! )$/;

/** Anyone may call a public route, so it gets no credential of any kind. */
export function bearsCredentials({ passthrough }: Bearing): boolean {
  return !(passthrough && isPublic(passthrough));
}

/** The stream whose secret a call carries: the only one that the caller holds, and held at all that the call needs. */
export function secretOwner({ principal: { slice }, decision }: Bearing): string | Denial {
  const names = slice.names('read');
  const [name] = names;
  if (name === undefined) return new Denial('empty-slice', { reason: 'the caller holds no stream to have a secret' });
  if (names.length > 1 || !isStream(name)) {
    const held = names.length > 1 ? `${names.length} names` : `"${name}"`;
    return new Denial('credential-ambiguous', { reason: `a secret is one stream's, and the caller holds ${held}` });
  }
  const needs = decision.uses.find(({ rule }) => !slice.covers(name, rule.needs))?.rule.needs;
  if (needs) return new Denial('empty-slice', { reason: `the caller holds nothing at "${needs}"` });
  // In a Kubernetes volume, "..data/beta" is another way to the file "beta".
  if (/(?:^|\/)\./.test(name)) {
    return new Denial('credential-missing', { slug: name, reason: 'a segment that starts with "." names no secret' });
  }
  return name;
}

/** Throws unless the caller, after the wait for a secret, still holds all that the permit was issued for. */
export function confirmUnsent(permit: Permit, now: Principal | Denial): void {
  if (!confirm(permit, now).slice.includes(permit.principal.slice)) throw new Denial('binding-changed');
}

/** The headers to send, with the secret's header holding the secret or else left out. Nothing stands in for it. */
export function withSecret(headers: Headers, permit: Bearing, place: SecretHeader, secret?: string): Headers {
  const { header, template } = place;
  if ([...permit.decision.headers.keys()].some((name) => readsAs(name, header))) {
    throw new Denial('credential-unusable', { reason: `the policy sends the slice in the secret's header, ${header}` });
  }
  const others = Object.fromEntries(Object.entries(headers).filter(([name]) => !readsAs(name, header)));
  if (!bearsCredentials(permit)) return others;
  if (secret === undefined) throw new Error('the upstream has a "credential", and this request was given no secret');
  const [session, mark] = [others[SESSION], sessionMark(permit, place)];
  if (session !== undefined) {
    if (!session.startsWith(mark)) throw new Denial('bad-session', { reason: "it began with another stream's secret" });
    others[SESSION] = session.slice(mark.length);
  }
  if (HEADER_VALUE.test(secret)) return { ...others, [header]: template.split('{secret}').join(secret) };
  throw new Denial('credential-unusable', {
    reason: 'the secret cannot go in a header: it must be one line of printable ASCII, with no space at either end',
  });
}

/** An answer's headers, without the secret's: `forward_headers` cross both ways, and some servers repeat a request's. */
export function withoutSecret(received: ReceivedHeaders, permit: Bearing, place: SecretHeader): ReceivedHeaders {
  const { [place.header]: _, ...headers } = received;
  const session = headers[SESSION];
  return typeof session === 'string' ? { ...headers, [SESSION]: sessionMark(permit, place) + session } : headers;
}

/** A server may go on using the secret that a session began with, so whose it was is sealed with the session's id. */
function sessionMark({ principal }: Bearing, { isPerStream }: SecretHeader): string {
  return isPerStream ? JSON.stringify(principal.slice.names('read')) : '';
}

/** CGI-style servers read `_` in a header's name as `-`. */
function readsAs(name: string, other: string): boolean {
  return name.replaceAll('_', '-') === other.replaceAll('_', '-');
}
