import { EVERYTHING } from '../access/names.ts';
import { allowed, Denial, Rejection } from '../denial.ts';
import { endOfValue, Json } from '../json.ts';
import type { Rule } from '../policy/policy.ts';
import { STEP_ITEMS, type Work } from '../work.ts';
import { type Argument, argumentOf, encodePairs, occurrences, pairArguments } from './arguments.ts';
import { restrictPromql } from './promql.ts';
import { spellSlice } from './slice-spelling.ts';

/** Where a call's arguments mainly are, and so where an injected one goes. */
export type Carrier = 'json' | 'form' | 'query';

/** Each is parsed, and grows. */
const MAX_FILTERS = 100;
const PLAIN_INTEGER = /^(?:0|-?[1-9]\d*)$/;

/** One rule's `inject`, for one call. */
interface Injection {
  readonly rule: Rule;
  readonly name: string;
  /** The names that the caller holds at the rule's `needs`. There is at least one. */
  readonly held: readonly string[];
  readonly carrier: Carrier;
  /** The streams that some of the arguments name, which have been checked. */
  namedBy(some: readonly Argument[]): Work<readonly string[]>;
}

/** Makes sure that the server finds a filter in one argument. Gives all the arguments to send, or throws the denial. */
export function* inject(all: readonly Argument[], injection: Injection): Work<readonly Argument[]> {
  const { rule, name, held, carrier } = injection;
  if (rule.filter && held[0] === EVERYTHING) return all;
  if (carrier === 'json' && all.some((argument) => argument.place === 'body' && argument.name === '')) {
    throw new Denial('argument-not-allowed', { key: name, reason: 'it can be injected only into a JSON object' });
  }
  const own = new Set(occurrences(all, name));
  const filters = yield* (rule.filter ? rewritten : withNames)([...own], injection);
  const others = all.filter((argument) => !own.has(argument));
  if (carrier === 'json')
    return filters.length === own.size && filters.every((each) => own.has(each)) ? all : [...others, ...filters];
  // Servers drop the parameters past their thousandth, empty ones counted. So it goes first, in text that is written anew.
  return [...filters.map((each) => ({ ...each })), ...others];
}

/** What the caller wrote stays if it names a stream. One in another letter case or place does not count as a filter. */
function* withNames(
  own: readonly Argument[],
  { rule: { slice, injectAs }, name, held, carrier, namedBy }: Injection,
): Work<Argument[]> {
  // A server that wants its filter wrapped could read a bare name as no filter, so the caller's is wrapped too.
  const isWrapped = slice.template !== '{name}';
  const chosen = yield* namedBy(own);
  const names = isWrapped && chosen.length > 0 ? chosen : held;
  const text = allowed(spellSlice(names, slice));
  const kept: Argument[] = [];
  for (const each of own) {
    if (each.place === 'path' || (!isWrapped && (yield* namedBy([each])).length > 0)) kept.push(each);
    if (own.length > 1) yield;
  }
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
function* rewritten(
  own: readonly Argument[],
  { rule: { filter, injectAs }, name, held, carrier }: Injection,
): Work<Argument[]> {
  const isTemplate = filter !== undefined && 'with' in filter;
  const label = filter && 'promql' in filter ? filter.promql : '';
  if ((isTemplate && carrier !== 'json') || own.some(({ place, pair }) => place === 'path' || (isTemplate && pair))) {
    throw new Denial('filter-not-sendable', { key: name, reason: 'it is in a place where it cannot be rewritten' });
  }
  if (own.reduce((count, { value }) => count + Math.max(1, isTemplate ? 1 : value.items.length), 0) > MAX_FILTERS) {
    throw new Denial('filter-not-sendable', { key: name, reason: `it occurs more than ${MAX_FILTERS} times` });
  }
  function* rewrite(given: Json | undefined): Work<Json> {
    if (isTemplate) return filled(Json.ofChecked(filter.with), given, namesFor(filter.with, held, injectAs)) as Json;
    if (!given?.isArray) return yield* restricted(given);
    const items: Json[] = [];
    for (const item of given.items) {
      items.push(yield* restricted(item));
      yield;
    }
    return Json.array(items.length > 0 ? items : [yield* restricted(undefined)]);
  }
  function* restricted(given: Json | undefined): Work<Json> {
    const query =
      given && given.string === undefined
        ? { problem: 'it is not text' }
        : yield* restrictPromql(given?.string, label, held);
    if (typeof query === 'string') return Json.of(query);
    throw new Rejection(400, `"${name}" is not PromQL that can be restricted: ${query.problem}.`);
  }
  const filters: Argument[] = [];
  for (const { name: spelling, value, place, pair } of own) {
    const filter = yield* rewrite(value.raw === 'null' ? undefined : value);
    filters.push(...written(spelling, filter, pair === undefined ? 'json' : place === 'query' ? 'query' : 'form'));
    if (own.length > 1) yield;
  }
  const isRead = own.some((each) => each.name === name && !each.aside && (carrier !== 'json' || each.place === 'body'));
  return isRead ? filters : [...filters, ...written(name, yield* rewrite(undefined), carrier)];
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
    ? [argumentOf(name, value, 'body')]
    : pairArguments(encodePairs(new Map([[name, value]])), placeIn(carrier));
}

/**
 * Denies a watched argument that holds a blank beside a name, as `slug=&slug=alpha` does. The name is what lets the
 * call through, but a server may read the blank instead, and take it for "all".
 */
export function* blankBesideName(all: readonly Argument[], watched: Iterable<string>): Work<Denial | undefined> {
  let count = 0;
  for (const key of watched) {
    const kinds = new Set<boolean>();
    for (const argument of occurrences(all, key)) {
      for (const isBlank of blanksIn(argument)) {
        if (kinds.add(isBlank).size > 1)
          return new Denial('argument-not-allowed', { key, reason: 'it holds an empty value beside a name' });
        if (++count % STEP_ITEMS === 0) yield;
      }
    }
    if (all.length > STEP_ITEMS) yield;
  }
  return undefined;
}

/** For each value, through lists within lists, whether it is `null`, `""` or a boolean. An empty list is a blank. */
function* blanksIn({ value: { raw, string = '' }, pair }: Argument): Iterable<boolean> {
  if (pair !== undefined) return yield* string.split(',').map((part) => part === '');
  const next = /[^[\],\s]/g;
  if (!next.test(raw)) return yield true;
  do {
    const start = next.lastIndex - 1;
    next.lastIndex = endOfValue(raw, start);
    yield ['null', '""', 'true', 'false'].includes(raw.slice(start, next.lastIndex));
  } while (next.test(raw));
}
