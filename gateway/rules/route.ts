import { match } from 'path-to-regexp';

export const METHODS = ['GET', 'HEAD', 'POST', 'PUT', 'PATCH', 'DELETE'] as const;

/** A path's parameters, decoded, in order. */
export type Parameters = readonly (readonly [name: string, value: string])[];

/** A policy's `METHOD /path/:parameter`, compiled. Paths are given as they came, with valid escapes. */
export interface Route {
  readonly text: string;
  readonly method: string;
  readonly path: string;
  /** Matches the path exactly as the policy spells it. */
  match(path: string): Parameters | undefined;
  /** Matches as a lenient server would: in any case, with or without a trailing slash or needless escapes. */
  matchLoosely(path: string): Parameters | undefined;
}

/** Compiles a route, or says what is wrong with it. */
export function compileRoute(text: string): Route | { readonly problem: string } {
  const [, method, path] = /^(\S+) +(\/\S*)$/.exec(text) ?? [];
  if (!method || !path || !METHODS.some((known) => known === method)) {
    return { problem: `write it as "GET /path/:parameter", with one of ${METHODS.join(', ')}` };
  }
  try {
    const exact = matcher(path, { sensitive: true, trailing: false });
    const loose = matcher(path.replace(/(?<=.)\/$/, ''), { sensitive: false, trailing: true });
    return { text, method, path, match: exact, matchLoosely: (raw) => loose(withoutNeedlessEscapes(raw)) };
  } catch (error) {
    return { problem: (error as Error).message.replace(/; visit .*/, '') };
  }
}

function matcher(pattern: string, options: { sensitive: boolean; trailing: boolean }): Route['match'] {
  const matches = match(pattern, { ...options, decode: false });
  return (path) => {
    const found = matches(path);
    if (!found) return undefined;
    return Object.entries(found.params).map(([name, value]) => [name, decodeURIComponent(String(value))]);
  };
}

function withoutNeedlessEscapes(path: string): string {
  return path.replace(/%[0-7][0-9a-f]/gi, (escaped) => {
    const character = decodeURIComponent(escaped);
    return '/%'.includes(character) ? escaped : character;
  });
}
