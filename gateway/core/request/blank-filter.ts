import { Denial } from '../denial.ts';
import { type Argument, occurrences } from './arguments.ts';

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
