import { decodedParameters, firstLooseMatch, type Matcher, withoutNeedlessEscapes } from './escapes.ts';
import { readingsOf } from './path-safety.ts';

/** A resource's URI, or its RFC 6570 template, compiled. URIs are given as they came, with valid escapes. */
export interface UriTemplate {
  readonly text: string;
  readonly variables: readonly string[];
  readonly match: Matcher;
  /** Matches as a lenient server would: in any case, with needless escapes, a trailing slash or any query. */
  readonly matchLoosely: Matcher;
}

type Problem = { readonly problem: string };

/** `{name}` is one segment. `{+name}` and `{name*}` may span several. No variable takes in a query or fragment. */
const EXPRESSION = /^\{(\+?)([\w.]+)(\*?)\}$/;
const QUERY_EXPRESSION = /\{\?([\w.]+(?:,[\w.]+)*)\}$/;

/** Compiles a template, or says what is wrong with it. */
export function compileUriTemplate(text: string): UriTemplate | Problem {
  const exact = compile(text, false);
  if ('problem' in exact) return exact;
  const loose = readingsOf(text).map((reading) => compile(reading, true));
  return {
    text,
    ...exact,
    matchLoosely: firstLooseMatch(loose.flatMap((each) => ('match' in each ? each.match : []))),
  };
}

function compile(text: string, isLoose: boolean): Pick<UriTemplate, 'variables' | 'match'> | Problem {
  const queryVariables = QUERY_EXPRESSION.exec(text)?.[1]?.split(',') ?? [];
  const parts = text.replace(QUERY_EXPRESSION, '').split(/(\{[^{}]*\})/);
  const variables: string[] = [];
  let source = '';
  let spanning = 0;
  for (const [index, part] of parts.entries()) {
    const [, plus, name, star] = EXPRESSION.exec(part) ?? [];
    if (!name) {
      if (/[{}]/.test(part)) return { problem: 'use only {name}, {+name}, {name*} and a final {?a,b}' };
      source += (isLoose ? withoutNeedlessEscapes(part) : part).replace(/[\\^$.*+?()[\]|]/g, '\\$&');
      continue;
    }
    // Either shape would let a server split the same URI differently, and make matching slow.
    if (index > 1 && !/[/?#]/.test(parts[index - 1] ?? '')) return { problem: 'put a "/" between two variables' };
    if ((plus || star) && ++spanning > 1) return { problem: 'only one variable may span several segments' };
    variables.push(name);
    source += plus || star ? '([^?#]+)' : '([^/?#]+)';
  }
  if (isLoose) source = `${source.replace(/\/$/, '')}/?`;
  if (isLoose || queryVariables.length > 0) source += '(?:\\?([^#]*))?';

  const pattern = new RegExp(`^${source}$`, isLoose ? 'i' : '');
  const match = (uri: string) => {
    const found = pattern.exec(uri);
    const inPath = found && decodedParameters(variables.map((name, index) => [name, found[index + 1] ?? '']));
    if (!inPath) return undefined;
    const inQuery = [...new URLSearchParams(found[variables.length + 1])];
    const declared = inQuery.filter(([name]) => queryVariables.includes(name));
    return isLoose || declared.length === inQuery.length ? [...inPath, ...declared] : undefined;
  };
  return { variables: [...variables, ...queryVariables], match };
}
