import { foldCase } from '../fold-case.ts';
import { Json } from '../json.ts';
import type { Parameters } from '../policy/escapes.ts';

/** One top-level argument of a call, wherever it came from. A name may occur more than once. */
export interface Argument {
  readonly name: string;
  readonly value: Json;
  readonly place: 'path' | 'query' | 'body';
  /** For a parameter of a query or form: `name=value` as it was written. */
  readonly pair?: string;
  /** It came beside the place where the call's arguments are, so the server may never read it. */
  readonly aside?: boolean;
  /** It stands for one segment of a route, and holds a slash all the same. */
  readonly isSlashed?: boolean;
  /** It is a whole body that is no object, and not a member whose name is empty. */
  readonly isWhole?: boolean;
}

/** The members of a JSON object. Any other value is one argument with no name. */
export function jsonArguments(body: Json | undefined): Argument[] {
  if (!body) return [];
  if (!body.isObject) return [{ name: '', value: body, place: 'body', isWhole: true }];
  return [...body.members].map(([name, value]) => ({ name, value, place: 'body' }));
}

export function pathArguments(parameters: Parameters, segments: readonly string[] = []): Argument[] {
  return parameters.map(([name, value]) => {
    return { name, value: Json.of(value), place: 'path', isSlashed: segments.includes(name) && /\/|%2f/i.test(value) };
  });
}

/** The parameters of a query or URL-encoded form. */
export function pairArguments(encoded: string, place: 'query' | 'body'): Argument[] {
  const pairs = encoded.split('&').filter((pair) => pair !== '');
  // The "&" keeps a leading "?" as part of the first name, as servers read it.
  return Array.from(new URLSearchParams(`&${encoded}`), ([name, value], index) => ({
    name,
    value: Json.of(value),
    place,
    pair: pairs[index] as string,
  }));
}

/** Arguments as a query or a form. An array becomes a repeated parameter. */
export function encodePairs(values: ReadonlyMap<string, Json>): string {
  const pairs = [...values].flatMap(([name, value]) =>
    (value.isArray ? value.items : [value]).map((each): [string, string] => [name, each.scalar ?? each.raw]),
  );
  return new URLSearchParams(pairs).toString();
}

/** The arguments once for each element of a body that is a list, with that element's members in the body's place. */
export function byElement(all: readonly Argument[]): (readonly Argument[])[] {
  const list = all.find(({ isWhole, value }) => isWhole && value.isArray);
  if (!list) return [all];
  const [elements, others] = [list.value.items, all.filter((argument) => argument !== list)];
  const membersOf = (element: Json) => jsonArguments(element).map((each) => ({ ...each, aside: list.aside === true }));
  return elements.length === 0 ? [others] : elements.map((element) => [...others, ...membersOf(element)]);
}

/**
 * The keys that servers might see in an argument's name, case folded. Query parsers build objects from
 * `filter[slug]`, `filter.slug` and `slug__in`, and arrays from `slug[]` and `slug[0]`; PHP reads a space as `_`.
 */
export function keysOf({ name, pair }: Argument): string[] {
  if (pair === undefined) return [foldCase(name)];
  const keys = foldCase(name)
    .trim()
    .replaceAll(' ', '_')
    .split(/[[\].]|__/);
  return keys.filter((key) => !/^\d*$/.test(key));
}

/** The case-folded name that PHP gives a parameter: it reads a dot, a space or a lone `[` as `_`. */
export function flatName({ name, pair }: Argument): string {
  return pair === undefined ? foldCase(name) : foldCase(name).replace(/[. []/g, '_');
}

/** Every argument that some server would take for `name`. */
export function occurrences(all: readonly Argument[], name: string): Argument[] {
  const key = foldCase(name);
  return all.filter((each) => foldCase(each.name) === key || keysOf(each)[0] === key || flatName(each) === key);
}

/**
 * Each value that a server might read for `name`, as text. There are none unless the argument is there under
 * exactly that name and not aside, and every occurrence is a string, number or boolean under that name in some letter case.
 */
export function valuesOf(all: readonly Argument[], name: string): string[] {
  const found = occurrences(all, name);
  const values = found.map((each) => (foldCase(each.name) === foldCase(name) ? each.value.scalar : undefined));
  const isThere = found.some((argument) => argument.name === name && !argument.aside);
  return isThere && values.every((value) => value !== undefined) ? values : [];
}

/** Whether the argument is there, and has one of `allowed` however a server reads it. */
export function hasOneOf(all: readonly Argument[], name: string, allowed: readonly string[]): boolean {
  const values = valuesOf(all, name);
  return values.length > 0 && values.every((value) => allowed.includes(value));
}
