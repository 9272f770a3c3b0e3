// The `owner` and `each` that an offer probably needs. They are guesses, so a draft has them as comments.

import { parse } from 'path-to-regexp';
import { variablesOf } from '../../../core/request/required-names.ts';
import { hasVerb, looksLikeId, looksLikeTenant, nounsOf } from '../name-hints.ts';
import type { Offer } from './offer.ts';
import { scalar } from './yaml-scalar.ts';

/** Stands where no schema shows the pointer. It is none, so a policy that keeps it does not load. */
const UNKNOWN = 'POINTER';

/** A way to read one row. `ask` is the YAML of a look-up. */
interface Read {
  readonly offer: Offer;
  readonly ask: string;
}

/** Gives the comment lines for an offer, from the reads among `all`. */
export function suggester(all: readonly Offer[]): (offer: Offer) => string[] {
  const reads = all.filter((offer) => offer.kind === 'tool' && readsOneRow(offer));
  const byPath = new Map(reads.map((offer) => [formOf(templateOf(offer)), offer]));
  return (offer) => {
    if (offer.kind !== 'tool') return [];
    const found = offer.route ? readsOnPath(offer, byPath) : readsOfNoun(offer, reads);
    const others = found.filter((read) => read.offer !== offer);
    const read = others.find((each) => each.offer.answer?.at) ?? (namesTenant(offer) ? undefined : others[0]);
    const sibling = offer.route
      ? byPath.get(`${formOf(templateOf(offer))}/{}`)
      : reads.find((other) => hasVerb(offer.name, 'list') && sameNouns(offer, other));
    return [...(read ? ownerLines(read) : []), ...eachLines(offer, sibling)];
  };
}

function ownerLines({ offer, ask }: Read): string[] {
  return [
    '# It picks a row by id. Ask whose row that is first:',
    `# owner: { ${ask}, at: ${pointer(offer.answer?.at)} }`,
  ];
}

/** `sibling` reads one of the rows that the offer lists. */
function eachLines({ readOnly, route, answer }: Offer, sibling: Offer | undefined): string[] {
  const isListedBy = sibling !== undefined && answer?.row !== '' && (readOnly || !route);
  if (!isListedBy && !(readOnly && answer?.at)) return [];
  const at = answer ? answer.at : sibling?.answer?.at;
  if (answer && at === undefined) return [];
  return [
    '# Hold each row of the answer to its owner:',
    `# each: { row: ${pointer(answer?.row)}, at: ${pointer(at)} }`,
  ];
}

function pointer(text: string | undefined): string {
  return text === undefined ? UNKNOWN : /^(?:\/[\w*]+)+$/.test(text) ? text : scalar(text);
}

function readsOneRow(offer: Offer): boolean {
  if (offer.answer?.row) return false;
  if (!offer.route) return hasVerb(offer.name, 'get') && offer.takes.some(looksLikeId);
  return offer.route.startsWith('GET ') && /\/\{[^{}]+\}$/.test(templateOf(offer));
}

/** The reads of the offer's own path and of those above it, nearest first. */
function readsOnPath(offer: Offer, byPath: ReadonlyMap<string, Offer>): Read[] {
  const segments = templateOf(offer).split('/');
  return segments.flatMap((_, cut) => {
    const path = segments.slice(0, segments.length - cut).join('/');
    const read = byPath.get(formOf(path));
    // A tenant's own name needs no look-up, and one cannot carry a value with slashes.
    const isName = looksLikeTenant(path.slice(path.lastIndexOf('/'))) && !looksLikeId(path);
    return read && !isName && !path.includes('{*') ? { offer: read, ask: `get: ${scalar(path)}` } : [];
  });
}

/** For `update_invoice(invoice_id)`, such as `get_invoice(id)`. */
function readsOfNoun(offer: Offer, reads: readonly Offer[]): Read[] {
  return reads.flatMap((read) => {
    const [theirs, ours] = [idOf(read, read), idOf(offer, read)];
    if (theirs === undefined || ours === undefined) return [];
    const given = `{ ${scalar(theirs)}: ${scalar(`{${ours}}`)} }`;
    return { offer: read, ask: `tool: ${scalar(read.name)}, arguments: ${given}` };
  });
}

/** The argument with which `offer` picks the kind of row that `read` reads. */
function idOf(offer: Offer, read: Offer): string | undefined {
  const wanted = nounsOf(read.name);
  return offer.takes.filter(looksLikeId).find((name) => {
    const own = nounsOf(name);
    if (own.length > 0) return own.every((noun) => wanted.includes(noun));
    return wanted.length > 0 && wanted.every((noun) => nounsOf(offer.name).includes(noun));
  });
}

/** Then `require` or `watch` is the likelier fence, and a look-up is worth suggesting only if it shows an owner. */
function namesTenant(offer: Offer): boolean {
  return variablesOf(templateOf(offer)).some((name) => looksLikeTenant(name) && !looksLikeId(name));
}

function sameNouns(a: Offer, b: Offer): boolean {
  return nounsOf(a.name).join() === nounsOf(b.name).join();
}

/** Its route's path as a look-up writes it, but for `{*name}`. */
function templateOf({ route = '' }: Offer): string {
  const texts = parse(route.replace(/^\S+ /, '')).tokens.map((token) => {
    if (token.type === 'text') return token.value;
    return token.type === 'group' ? '' : `{${token.type === 'wildcard' ? '*' : ''}${token.name}}`;
  });
  return texts.join('');
}

function formOf(template: string): string {
  return template.replace(/\{[^{}]+\}/g, '{}').replace(/\/$/, '');
}
