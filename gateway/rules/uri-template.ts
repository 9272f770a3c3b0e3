import type { Parameters } from './route.ts';

/** A resource's URI, or its RFC 6570 template, compiled. URIs are given as they came, with valid escapes. */
export interface UriTemplate {
  readonly text: string;
  readonly variables: readonly string[];
  match(uri: string): Parameters | undefined;
  /** Matches in any letter case, as a server that normalises URIs might. */
  matchLoosely(uri: string): Parameters | undefined;
}

/** `{name}` is one segment. `{+name}` and `{name*}` may span several. No variable takes in a query or fragment. */
const EXPRESSION = /^\{(\+?)([\w.]+)(\*?)\}$/;
const QUERY_EXPRESSION = /\{\?([\w.]+(?:,[\w.]+)*)\}$/;

/** Compiles a template, or says what is wrong with it. */
export function compileUriTemplate(text: string): UriTemplate | { readonly problem: string } {
  const queryVariables = QUERY_EXPRESSION.exec(text)?.[1]?.split(',') ?? [];
  const parts = text.replace(QUERY_EXPRESSION, '').split(/(\{[^{}]*\})/);
  const variables: string[] = [];
  let source = '';
  let spanning = 0;
  for (const [index, part] of parts.entries()) {
    const [, plus, name, star] = EXPRESSION.exec(part) ?? [];
    if (!name) {
      if (/[{}]/.test(part)) return { problem: 'use only {name}, {+name}, {name*} and a final {?a,b}' };
      source += part.replace(/[\\^$.*+?()[\]|]/g, '\\$&');
      continue;
    }
    // Either shape would let a server split the same URI differently, and make matching slow.
    if (index > 1 && !/[/?#]/.test(parts[index - 1] ?? '')) return { problem: 'put a "/" between two variables' };
    if ((plus || star) && ++spanning > 1) return { problem: 'only one variable may span several segments' };
    variables.push(name);
    source += plus || star ? '([^?#]+)' : '([^/?#]+)';
  }
  if (queryVariables.length > 0) source += '(?:\\?([^#]*))?';

  const matcher = (pattern: RegExp) => (uri: string) => {
    const found = pattern.exec(uri);
    if (!found) return undefined;
    const inPath = variables.map((name, index) => [name, decodeURIComponent(found[index + 1] ?? '')] as const);
    const inQuery = [...new URLSearchParams(found[variables.length + 1])];
    return inQuery.every(([name]) => queryVariables.includes(name)) ? [...inPath, ...inQuery] : undefined;
  };
  return {
    text,
    variables: [...variables, ...queryVariables],
    match: matcher(new RegExp(`^${source}$`)),
    matchLoosely: matcher(new RegExp(`^${source}$`, 'i')),
  };
}
