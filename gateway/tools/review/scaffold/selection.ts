import { InputError, suggestion } from '../../../config/input-error.ts';
import { quote } from '../wording.ts';
import type { Offer } from './offer.ts';

export interface Selection {
  /** Patterns for a name, a route or its path, in which `*` is any text. */
  readonly only?: readonly string[] | undefined;
  readonly tag?: readonly string[] | undefined;
}

/** The offers that fit one of the patterns and have one of the tags. Either that selects nothing is a mistake. */
export function select(offers: readonly Offer[], { only, tag }: Selection): Offer[] {
  const known = [...new Set(offers.flatMap(({ tags = [] }) => tags))];
  for (const name of tag?.filter((name) => !known.includes(name)) ?? []) {
    const advice = known.length > 0 ? suggestion(name, known) : 'only an OpenAPI document has tags, so try --only';
    throw new InputError(`No operation has the tag ${quote(name)}: ${advice}`);
  }
  const tagged = offers.filter(({ tags = [] }) => tag?.some((name) => tags.includes(name)) ?? true);
  const matches = only?.map((pattern) => {
    const found = tagged.filter(fits(pattern));
    if (found.length > 0) return found;
    const advice = 'give a whole name, route or path, with "*" for any text, as in "*invoice*"';
    throw new InputError(`--only ${quote(pattern)} matches nothing${tag ? ' with those tags' : ''}: ${advice}.`);
  });
  return tagged.filter((offer) => matches?.some((found) => found.includes(offer)) ?? true);
}

function fits(pattern: string): (offer: Offer) => boolean {
  // A path may be pasted from the document, where its parameters are in braces.
  const literals = pattern.replace(/\{(\w+)\}/g, ':$1').split('*');
  const expression = new RegExp(`^${literals.map((text) => text.replace(/\W/g, '\\$&')).join('.*')}$`, 'is');
  return ({ name, route }) =>
    [name, ...(route ? [route, route.replace(/^\S+ /, '')] : [])].some((text) =>
      expression.test(text.replaceAll('/*', '/:')),
    );
}
