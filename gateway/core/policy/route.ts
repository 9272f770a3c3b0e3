import { type MatchOptions, match, type ParseOptions, pathToRegexp } from 'path-to-regexp';
import { decoded, decodedParameters, firstLooseMatch, type Matcher, withoutNeedlessEscapes } from './escapes.ts';
import { readingsOf } from './path-safety.ts';

export const METHODS = ['GET', 'HEAD', 'POST', 'PUT', 'PATCH', 'DELETE'] as const;

/** A policy's `METHOD /path/:parameter`, compiled. Paths are given as they came, with valid escapes. */
export interface Route {
  readonly text: string;
  readonly method: string;
  readonly path: string;
  /** The parameters that take one segment. */
  readonly segments: readonly string[];
  /** Matches the path exactly as the policy spells it. */
  readonly match: Matcher;
  /** Matches as a lenient server would: in any case, with or without a trailing slash or needless escapes. */
  readonly matchLoosely: Matcher;
}

/** Servers answer HEAD with the handler for GET. */
export function handledAs(method: string): string {
  return method === 'HEAD' ? 'GET' : method;
}

/** Compiles a route, or says what is wrong with it. */
export function compileRoute(text: string): Route | { readonly problem: string } {
  const [, method, path] = /^(\S+) +(\/\S*)$/.exec(text) ?? [];
  if (!method || !path || !METHODS.some((known) => known === method)) {
    return { problem: `write it as "GET /path/:parameter", with one of ${METHODS.join(', ')}` };
  }
  if (decoded(path) === undefined) return { problem: 'it holds a bad percent escape: write "%" as "%25"' };
  try {
    const exact = matcher(path, { sensitive: true, trailing: false, encodePath: asSent });
    const segments = pathToRegexp(path).keys.flatMap(({ type, name }) => (type === 'param' ? name : []));
    return {
      text,
      method,
      path,
      segments,
      match: exact,
      matchLoosely: firstLooseMatch(readingsOf(path).flatMap(looseMatchers)),
    };
  } catch (error) {
    return { problem: (error as Error).message.replace(/; visit .*/, '') };
  }
}

/** None for a reading that has cut an optional part in two: the route matches without that part as it is. */
function looseMatchers(reading: string): Matcher[] {
  const options = { sensitive: false, trailing: true, encodePath: withoutNeedlessEscapes };
  try {
    return [matcher(reading.replace(/(?<=.)\/$/, ''), options)];
  } catch {
    return [];
  }
}

function matcher(pattern: string, options: Omit<MatchOptions & ParseOptions, 'decode'>): Matcher {
  const matches = match(pattern, { ...options, decode: false });
  return (path) => {
    const found = matches(path);
    if (!found) return undefined;
    return decodedParameters(Object.entries(found.params).map(([name, value]) => [name, String(value)]));
  };
}

/** A request's path is ASCII. */
export function asSent(text: string): string {
  return text.replace(/[^ -~]+/g, encodeURIComponent);
}
