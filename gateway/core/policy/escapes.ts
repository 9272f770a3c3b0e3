/** Percent escapes, as routes and URI templates compare them. */

import { foldCase } from '../fold-case.ts';

/** A path's parameters, decoded, in order. */
export type Parameters = readonly (readonly [name: string, value: string])[];

/** Letters that a change of case makes ASCII, which a pattern's `i` flag does not know. */
const ASCII_IN_ANOTHER_CASE = /[\u0130\u0131\u017f\u212a]/g;

export type Matcher = (path: string) => Parameters | undefined;

/** Undefined if the text is cut inside an escape, or holds a bad one. */
export function decoded(text: string): string | undefined {
  try {
    return decodeURIComponent(text);
  } catch {
    return undefined;
  }
}

/** Undefined if a pattern's own text split an escape: no server reads the path in that way. */
export function decodedParameters(found: Parameters): Parameters | undefined {
  const parameters = found.map(([name, value]) => [name, decoded(value)] as const);
  return parameters.every(([, value]) => value !== undefined) ? (parameters as Parameters) : undefined;
}

/** One spelling for a path or URI and for a pattern's text: before any query, only `/`, `%`, `?` and `#` stay escaped. */
export function withoutNeedlessEscapes(text: string): string {
  if (!/%|[^ -~]/.test(text)) return text;
  const unescaped = (run: string) => decoded(run)?.replace(/[/%?#]/g, encodeURIComponent) ?? run;
  return text.replace(/^[^?]*/, (path) =>
    path.replace(/(?:%[0-9a-f]{2})+/gi, unescaped).replace(ASCII_IN_ANOTHER_CASE, foldCase),
  );
}

/** Joins the matchers for each reading of one pattern. Their own text has no needless escapes. */
export function firstLooseMatch(matchers: readonly Matcher[]): Matcher {
  return (path) => {
    const plain = withoutNeedlessEscapes(path);
    return matchers.reduce<Parameters | undefined>((found, matches) => found ?? matches(plain), undefined);
  };
}
