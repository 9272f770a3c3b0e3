import { foldCase } from '../fold-case.ts';
import { Json } from '../json.ts';
import type { Parameters } from '../policy/escapes.ts';
import { atOnce, mapped, type Work } from '../work.ts';

/** About what an argument holds in memory, beyond its text. */
export const ARGUMENT_BYTES = 200;

/** One top-level argument of a call, wherever it came from. A name may occur more than once. */
export interface Argument {
  readonly name: string;
  /** The name case folded, its first key and its {@link flatName}. A call may have a million arguments to search. */
  readonly folded: string;
  readonly firstKey: string | undefined;
  readonly flat: string;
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

export function argumentOf(
  name: string,
  value: Json,
  place: Argument['place'],
  aside = false,
  pair?: string,
): Argument {
  const folded = foldCase(name);
  const [firstKey, flat] =
    pair === undefined ? [folded, folded] : [keysOf({ name, pair })[0], flatName({ name, pair })];
  return { name, folded, firstKey, flat, value, place, aside, pair };
}

/** The members of a JSON object. Any other value is one argument with no name. */
export function* argumentsIn(body: Json | undefined, aside = false): Work<Argument[]> {
  if (!body) return [];
  if (!body.isObject) return [{ ...argumentOf('', body, 'body', aside), isWhole: true }];
  return yield* mapped(body.members, ([name, value]) => argumentOf(name, value, 'body', aside), ARGUMENT_BYTES);
}

export function jsonArguments(body: Json | undefined): Argument[] {
  return atOnce(argumentsIn(body));
}

/** Arguments as the JSON object that holds them. */
export function* objectOf(all: readonly Argument[]): Work<Json> {
  const members = yield* mapped(all, ({ name, value }) => `${JSON.stringify(name)}:${value.raw}`);
  return Json.ofChecked(`{${members.join(',')}}`);
}

export function pathArguments(parameters: Parameters, segments: readonly string[] = []): Argument[] {
  return parameters.map(([name, value]) => {
    return { ...argumentOf(name, Json.of(value), 'path'), isSlashed: segments.includes(name) && /\/|%2f/i.test(value) };
  });
}

/** The parameters of a query or URL-encoded form. */
export function pairArguments(encoded: string, place: 'query' | 'body', aside = false): Argument[] {
  const pairs = encoded.split('&').filter((pair) => pair !== '');
  // The "&" keeps a leading "?" as part of the first name, as servers read it.
  return Array.from(new URLSearchParams(`&${encoded}`), ([name, value], index) =>
    argumentOf(name, Json.of(value), place, aside, pairs[index]),
  );
}

/** Arguments as a query or a form. An array becomes a repeated parameter. */
export function encodePairs(values: ReadonlyMap<string, Json>): string {
  const pairs = [...values].flatMap(([name, value]) =>
    (value.isArray ? value.items : [value]).map((each): [string, string] => [name, each.scalar ?? each.raw]),
  );
  return new URLSearchParams(pairs).toString();
}

/** The arguments once for each element of a body that is a list, with that element's members in the body's place. */
export function* byElement(all: readonly Argument[]): Iterable<readonly Argument[]> {
  const list = all.find(({ isWhole, value }) => isWhole && value.isArray);
  if (!list) return yield all;
  const others = all.filter((argument) => argument !== list);
  if (/^\[\s*\]$/.test(list.value.raw)) yield others;
  for (const element of list.value.eachItem()) yield [...others, ...atOnce(argumentsIn(element, list.aside))];
}

/**
 * The keys that servers might see in an argument's name, case folded. Query parsers build objects from
 * `filter[slug]`, `filter.slug` and `slug__in`, and arrays from `slug[]` and `slug[0]`; PHP reads a space as `_`.
 */
export function keysOf({ name, pair }: Pick<Argument, 'name' | 'pair'>): string[] {
  if (pair === undefined) return [foldCase(name)];
  const keys = foldCase(name)
    .trim()
    .replaceAll(' ', '_')
    .split(/[[\].]|__/);
  return keys.filter((key) => !/^\d*$/.test(key));
}

/** The case-folded name that PHP gives a parameter: it reads a dot, a space or a lone `[` as `_`. */
export function flatName({ name, pair }: Pick<Argument, 'name' | 'pair'>): string {
  return pair === undefined ? foldCase(name) : foldCase(name).replace(/[. []/g, '_');
}

/** Every argument that some server would take for `name`. */
export function occurrences(all: readonly Argument[], name: string): Argument[] {
  const key = foldCase(name);
  return all.filter(({ folded, firstKey, flat }) => folded === key || firstKey === key || flat === key);
}

/**
 * Each value that a server might read for `name`, as text. There are none unless the argument is there under
 * exactly that name and not aside, and every occurrence is a string, number or boolean under that name in some letter case.
 */
export function valuesOf(all: readonly Argument[], name: string): string[] {
  const [found, key] = [occurrences(all, name), foldCase(name)];
  const values = found.map((each) => (each.folded === key ? each.value.scalar : undefined));
  const isThere = found.some((argument) => argument.name === name && !argument.aside);
  return isThere && values.every((value) => value !== undefined) ? values : [];
}

/** Whether the argument is there, and has one of `allowed` however a server reads it. */
export function hasOneOf(all: readonly Argument[], name: string, allowed: readonly string[]): boolean {
  const values = valuesOf(all, name);
  return values.length > 0 && values.every((value) => allowed.includes(value));
}
