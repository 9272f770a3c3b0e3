// An OpenAPI path as a policy's route.

import { stringify, type Token } from 'path-to-regexp';
import { wordsOf } from '../name-hints.ts';

const VARIABLE = /\{([^{}]+)\}/;
/** OpenAPI has no way to say "several segments". Frameworks write `{+a}`, `{*a}`, `{a*}`, `{a+}`, `{a=**}` or `{a:.*}`. */
const SEVERAL = /^[+*]+|(?:[+*]|=.*\*\*|:path|:\.[*+])$/;
const SLASHED_WORD = /^(?:(?:file|dir|tree)?path|ref|branch)$/;

/**
 * `/pets/{id}` as `/pets/:id`, with whatever is special in a route escaped. A parameter that holds slashes is `*name`.
 * `declared` are those that the document marks so, and `paths` all of its paths.
 */
export function routePath(path: string, declared: readonly string[], paths: readonly string[]): string {
  const parts = path.split(VARIABLE);
  const tokens = parts.map((part, at): Token => {
    if (at % 2 === 0) return { type: 'text', value: part.replace(/\s/g, encodeURIComponent) };
    const name = part.replace(SEVERAL, '');
    const isLast = at === parts.length - 2 && parts.at(-1) === '' && parts.at(-3)?.endsWith('/');
    // On a guess, a wildcard must not take in the paths of other operations.
    const isGuessed = isLast && SLASHED_WORD.test(wordsOf(name).at(-1) ?? '') && !hasMoreBelow(path, paths);
    return { type: name !== part || declared.includes(name) || isGuessed ? 'wildcard' : 'param', name };
  });
  return stringify({ tokens });
}

function hasMoreBelow(path: string, paths: readonly string[]): boolean {
  const segments = path.split('/');
  return paths.some((other) => {
    const others = other.split('/');
    const mayBeSame = (one: string, at: number) => one === others[at] || VARIABLE.test(`${one}${others[at]}`);
    return others.length > segments.length && segments.every(mayBeSame);
  });
}
