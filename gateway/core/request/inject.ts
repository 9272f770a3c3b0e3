import { EVERYTHING } from '../access/names.ts';
import { allowed, Denial, Rejection } from '../denial.ts';
import { Json } from '../json.ts';
import type { Rule } from '../policy/policy.ts';
import { type Argument, encodePairs, occurrences, pairArguments } from './arguments.ts';
import { restrictPromql } from './promql.ts';
import { spellSlice } from './slice-spelling.ts';

/** Where a call's arguments mainly are, and so where an injected one goes. */
export type Carrier = 'json' | 'form' | 'query';

const PLAIN_INTEGER = /^(?:0|-?[1-9]\d*)$/;

/** One rule's `inject`, for one call. */
interface Injection {
  readonly rule: Rule;
  readonly name: string;
  /** The names that the caller holds at the rule's `needs`. There is at least one. */
  readonly held: readonly string[];
  readonly carrier: Carrier;
  /** The streams that some of the arguments name, which have been checked. */
  namedBy(some: readonly Argument[]): readonly string[];
}

/** Makes sure that the server finds a filter in one argument. Gives all the arguments to send, or throws the denial. */
export function inject(all: readonly Argument[], injection: Injection): readonly Argument[] {
  const { rule, name, held, carrier } = injection;
  if (rule.filter && held[0] === EVERYTHING) return all;
  if (carrier === 'json' && all.some((argument) => argument.place === 'body' && argument.name === '')) {
    throw new Denial('argument-not-allowed', { key: name, reason: 'it can be injected only into a JSON object' });
  }
  const own = new Set(occurrences(all, name));
  const filters = rule.filter ? rewritten([...own], injection) : withNames([...own], injection);
  const others = all.filter((argument) => !own.has(argument));
  if (carrier === 'json')
    return filters.length === own.size && filters.every((each) => own.has(each)) ? all : [...others, ...filters];
  // Servers drop the parameters past their thousandth, empty ones counted. So it goes first, in text that is written anew.
  return [...filters.map((each) => ({ ...each })), ...others];
}

/** What the caller wrote stays if it names a stream. One in another letter case or place does not count as a filter. */
function withNames(
  own: readonly Argument[],
  { rule: { slice, injectAs }, name, held, carrier, namedBy }: Injection,
): Argument[] {
  // A server that wants its filter wrapped could read a bare name as no filter, so the caller's is wrapped too.
  const isWrapped = slice.template !== '{name}';
  const chosen = namedBy(own);
  const names = isWrapped && chosen.length > 0 ? chosen : held;
  const text = allowed(spellSlice(names, slice));
  const kept = own.filter((each) => each.place === 'path' || (!isWrapped && namedBy([each]).length > 0));
  if (injectAs && held[0] !== EVERYTHING) chosen.forEach(asInteger);
  if (kept.some((each) => each.name === name && (each.place === placeIn(carrier) || each.place === 'path')))
    return kept;

  const spelled = (each: string) => (injectAs ? asInteger(each) : Json.of(each));
  if (slice.format === 'json')
    return [...kept, ...written(name, Json.array((JSON.parse(text) as string[]).map(spelled)), carrier)];
  if (slice.format === 'list') text.split(slice.separator).forEach(spelled);
  return [...kept, ...written(name, slice.format === 'list' ? Json.of(text) : spelled(text), carrier)];
}

/** Every occurrence of a filter that has a syntax is rewritten, and one is added if the server might find none. */
function rewritten(
  own: readonly Argument[],
  { rule: { filter, injectAs }, name, held, carrier }: Injection,
): Argument[] {
  const isTemplate = filter !== undefined && 'with' in filter;
  if ((isTemplate && carrier !== 'json') || own.some(({ place, pair }) => place === 'path' || (isTemplate && pair))) {
    throw new Denial('filter-not-sendable', { key: name, reason: 'it is in a place where it cannot be rewritten' });
  }
  function rewrite(given: Json | undefined): Json {
    if (isTemplate) return filled(Json.ofChecked(filter.with), given, namesFor(filter.with, held, injectAs)) as Json;
    if (given?.isArray) return given.items.length > 0 ? given.map(rewrite) : Json.array([rewrite(undefined)]);
    const query =
      given && given.string === undefined
        ? { problem: 'it is not text' }
        : restrictPromql(given?.string, filter?.promql ?? '', held);
    if (typeof query === 'string') return Json.of(query);
    throw new Rejection(400, `"${name}" is not PromQL that can be restricted: ${query.problem}.`);
  }
  const filters = own.flatMap(({ name: spelling, value, place, pair }) =>
    written(
      spelling,
      rewrite(value.raw === 'null' ? undefined : value),
      pair === undefined ? 'json' : place === 'query' ? 'query' : 'form',
    ),
  );
  const isRead = own.some((each) => each.name === name && !each.aside && (carrier !== 'json' || each.place === 'body'));
  return isRead ? filters : [...filters, ...written(name, rewrite(undefined), carrier)];
}

function namesFor(template: string, held: readonly string[], as: Rule['injectAs']): Json[] {
  const slug = held.find((name) => name.endsWith('/'));
  if (slug) throw new Denial('filter-not-sendable', { slug, reason: 'a filter cannot name a branch' });
  if (held.length > 1 && template.includes('{name}'))
    throw new Denial('filter-not-sendable', { reason: 'the filter takes exactly one name' });
  return held.map((name) => (as ? asInteger(name) : Json.of(name)));
}

/** The caller's value only ever takes the place of a whole string, so it cannot break out. No name holds a quote. */
function filled(template: Json, caller: Json | undefined, names: readonly Json[]): Json | undefined {
  const whole: Record<string, Json | undefined> = {
    '{caller}': caller,
    '{names}': Json.array(names),
    '{name}': names[0],
  };
  const text = template.string;
  if (text !== undefined && Object.hasOwn(whole, text)) return whole[text];
  if (text !== undefined)
    return Json.of(text.replace(/\{names?\}/g, (variable) => whole[variable]?.scalar ?? Json.array(names).raw));
  if (!template.isArray) return template.map((each) => filled(each, caller, names));
  return Json.array(
    template.items.flatMap((each) =>
      each.string === '{caller}' && caller?.isArray ? caller.items : (filled(each, caller, names) ?? []),
    ),
  );
}

/** A server would read `042` as 42, which is another tenant's. */
function asInteger(slug: string): Json {
  if (PLAIN_INTEGER.test(slug)) return Json.ofChecked(slug);
  throw new Denial('filter-not-sendable', { slug, reason: 'the name is not an integer in its plain spelling' });
}

function placeIn(carrier: Carrier): 'query' | 'body' {
  return carrier === 'query' ? 'query' : 'body';
}

/** In a query or form, a list becomes a repeated parameter. */
function written(name: string, value: Json, carrier: Carrier): Argument[] {
  return carrier === 'json'
    ? [{ name, value, place: 'body' }]
    : pairArguments(encodePairs(new Map([[name, value]])), placeIn(carrier));
}

/**
 * Denies a watched argument that holds a blank beside a name, as `slug=&slug=alpha` does. The name is what lets the
 * call through, but a server may read the blank instead, and take it for "all".
 */
export function blankBesideName(all: readonly Argument[], watched: Iterable<string>): Denial | undefined {
  for (const key of watched) {
    const values = occurrences(all, key).flatMap(valuesIn);
    if (values.some(isBlank) && !values.every(isBlank)) {
      return new Denial('argument-not-allowed', { key, reason: 'it holds an empty value beside a name' });
    }
  }
  return undefined;
}

function valuesIn({ value, pair }: Argument): unknown[] {
  if (pair !== undefined) return (value.string ?? '').split(',');
  const values = [JSON.parse(value.raw) as unknown].flat(Number.POSITIVE_INFINITY);
  return values.length > 0 ? values : [null];
}

function isBlank(value: unknown): boolean {
  return value === null || value === '' || typeof value === 'boolean';
}
