import { foldCase } from '../../../core/fold-case.ts';
import type { Rule } from '../../../core/policy/policy.ts';
import { handledAs, type Route } from '../../../core/policy/route.ts';

/**
 * What every path that matches a pattern has in common. Segments between the first variable and the last one are left
 * out: a variable can hold an escaped slash, which a server may read as more segments.
 */
export interface Outline {
  readonly leading: readonly string[];
  /** Whether anything may follow the leading segments. */
  readonly open: boolean;
  readonly last: string | undefined;
}

export function routeOutline({ method, path }: Route): Outline {
  return outline(`${handledAs(method)}${path}`, /[:*{}\\"%;]/);
}

export function nameOutline({ kind, name }: Rule): Outline {
  return { leading: [kind], open: false, last: foldCase(name) };
}

export function uriOutline(template: string): Outline {
  return outline(template, /[{}%;?#]/);
}

/** False only if no request can match both, however leniently it is read. */
export function mayOverlap(a: Outline, b: Outline): boolean {
  if (a.last !== undefined && b.last !== undefined && a.last !== b.last) return false;
  const [shorter, longer] = a.leading.length <= b.leading.length ? [a, b] : [b, a];
  if (shorter.leading.length < longer.leading.length && !shorter.open) return false;
  return shorter.leading.every((segment, at) => segment === longer.leading[at]);
}

function outline(pattern: string, varying: RegExp): Outline {
  const written = pattern.split('/').filter((segment) => segment !== '');
  const segments = written.map((segment) => (varying.test(segment) ? undefined : foldCase(segment)));
  const end = segments.indexOf(undefined);
  const leading = (end === -1 ? segments : segments.slice(0, end)) as string[];
  return { leading, open: end !== -1, last: segments.at(-1) };
}
