import { Denial } from '../denial.ts';
import { Json } from '../json.ts';
import { type Argument, occurrences, pairArguments } from './arguments.ts';

/** Where a call's arguments mainly are, and so where an injected one goes. */
export type Carrier = 'json' | 'form' | 'query';

export interface Injection {
  readonly name: string;
  /** The slice: a list under `format: json`, else the header's own text. */
  readonly value: string | readonly string[];
  readonly carrier: Carrier;
  readonly namesStream: (argument: Argument) => boolean;
}

/**
 * Makes sure that the server finds a filter in one argument. What the caller wrote stays if it names a stream,
 * which has been checked. A value in another letter case or place does not count, as the server may never read it.
 */
export function inject(
  all: readonly Argument[],
  { name, value, carrier, namesStream }: Injection,
): readonly Argument[] {
  const blank = new Set(occurrences(all, name).filter((each) => each.place !== 'path' && !namesStream(each)));
  const kept = blank.size > 0 ? all.filter((argument) => !blank.has(argument)) : all;
  const place = carrier === 'query' ? 'query' : 'body';
  if (kept.some((each) => each.name === name && (each.place === place || each.place === 'path'))) return kept;
  if (carrier === 'json') return [...kept, { name, value: Json.of(value), place }];
  const pairs = new URLSearchParams([value].flat().map((each): [string, string] => [name, each]));
  return [...kept, ...pairArguments(pairs.toString(), place)];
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
