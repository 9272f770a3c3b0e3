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
