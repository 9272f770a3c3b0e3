import { pointerOf } from '../../core/pointer.ts';
import type { Each, Lookup, Rule, Steps } from '../../core/policy/policy.ts';

export function quote(text: string): string {
  return JSON.stringify(text);
}

/** Such as `"group_by" is "model" or "day"`. */
export function conditionOf(values: ReadonlyMap<string, Iterable<string>>): string {
  return [...values].map(([name, listed]) => `${quote(name)} is ${[...listed].map(quote).join(' or ')}`).join(' and ');
}

/** Who holds all of `classes`. */
export function holdersOf(classes: Iterable<string>, guest?: string): string {
  const listed = [...classes];
  if (listed.length === 0) return 'tokens with any class';
  const guests = listed.every((name) => name === guest) ? ' (guests too)' : '';
  return `tokens with ${listed.map(quote).join(' and ')}${guests}`;
}

/** Such as `1 tool` or `2 tools`. */
export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

/** Such as `tool fleet_show`. */
export function subjectOf({ kind, name }: Pick<Rule, 'kind' | 'name'>): string {
  return `${kind} ${name}`;
}

/** Such as `"a", "b"`. */
export function quoteAll(texts: Iterable<string>): string {
  return [...texts].map(quote).join(', ');
}

/** Such as `"/org" of "GET /invoices/{id}"`, for each step in turn. `showJson` writes what holds JSON text. */
export function lookupText({ ask, at, like, next }: Lookup, showJson = quote): string {
  const asked = 'get' in ask ? quote(`GET ${ask.get}`) : `${quote(ask.tool)} with ${showJson(ask.arguments)}`;
  return `${placeText(at, like)} of ${asked}${next ? `, then ${lookupText(next, showJson)}` : ''}`;
}

/** Such as `each row at "/items/*"`. */
export function rowsText({ row }: Pick<Each, 'row'>): string {
  return row.length === 0 ? 'the answer' : `each row at ${quote(pointerOf(row))}`;
}

/** Where a name is, such as `"/path" like "/data/{name}/*"`. */
export function placeText(at: Steps, like: string | undefined): string {
  return `${quote(pointerOf(at))}${likeText(like)}`;
}

export function likeText(like: string | undefined): string {
  return like === undefined ? '' : ` like ${quote(like)}`;
}

/** Such as `the slice in "org", as integers`. */
export function injectionText(
  { inject = '', injectAs, filter }: Pick<Rule, 'inject' | 'injectAs' | 'filter'>,
  showJson = quote,
): string {
  const form =
    filter && ('with' in filter ? `within ${showJson(filter.with)}` : `as the PromQL label ${quote(filter.promql)}`);
  return [`the slice in ${quote(inject)}`, form, injectAs && 'as integers'].filter(Boolean).join(', ');
}
