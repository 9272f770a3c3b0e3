// Holds a PromQL query to the caller's series, by a matcher on every selector.
//
// The server reads the query with another parser than ours, and the two disagree: on where a comment ends, on a string
// that is never closed, on what is a space. So the caller's text is never sent. The query is written anew from the
// tokens of the tree, with no comments, and with a space wherever two tokens could run together.

import { parser } from '@prometheus-io/lezer-promql';
import type { Work } from '../work.ts';

/** In characters. */
export const MAX_QUERY_LENGTH = 16_384;
/** The parser follows several readings at once, so a token can cost it far more than its length. */
export const MAX_QUERY_TOKENS = 1024;
/** In levels of the tree: an operator or a bracket is one, and a call two. Far below where the parser stops being exact. */
export const MAX_QUERY_DEPTH = 256;
/** In characters. Every selector repeats the slice, so a short query could otherwise become a huge one. */
export const MAX_ADDED_LENGTH = 1_048_576;
const TOKENS_A_STEP = 32;

interface Problem {
  readonly problem: string;
}

const STRICT_PARSER = parser.configure({ strict: true });

/** The functions that read series which no selector of theirs names. */
const READS_BY_ITSELF = new Set(['Info']);

/** Closed, on one line unless raw, and with only Go's escapes, so that every parser ends it at the same quote. */
const STRING =
  /^(?:`[^`]*`|(["'])(?:(?!\1)[^\\\n]|\\(?:[abfnrtv\\]|\1|[0-7]{3}|x[\da-fA-F]{2}|u[\da-fA-F]{4}|U[\da-fA-F]{8}))*\1)$/;
/** The tree has no nodes for punctuation, nor for the sign and digits of a number: they lie between its nodes. */
const UNNAMED_TOKEN = /[()[\]{},:]|[^\s()[\]{},:]+/g;
const NEEDS_NO_SPACE = /^[()[\]{},]?$/;

/**
 * The query with a matcher on `label` in every selector, beside the caller's own; without a query, the bare selector.
 * `names` holds one legal name or more. A branch matches by prefix.
 */
export function* restrictPromql(
  query: string | undefined,
  label: string,
  names: readonly string[],
): Work<string | Problem> {
  const matcher = matcherFor(label, names);
  if (query === undefined) return `{${matcher}}`;
  if (query.length > MAX_QUERY_LENGTH) return { problem: `the query is longer than ${MAX_QUERY_LENGTH} characters` };
  const tokens = yield* restrictedTokens(query, matcher);
  if ('problem' in tokens) return tokens;
  if (tokens.filter((token) => token === matcher).length * matcher.length > MAX_ADDED_LENGTH) {
    return { problem: 'the query has too many selectors for so many streams: split it, or send a narrower scope' };
  }
  return tokens
    .map((token, at) => (NEEDS_NO_SPACE.test(token) || NEEDS_NO_SPACE.test(tokens[at - 1] ?? '') ? token : ` ${token}`))
    .join('');
}

function matcherFor(label: string, names: readonly string[]): string {
  const [only] = names;
  if (names.length === 1 && !only?.endsWith('/')) return `${label}=${JSON.stringify(only)}`;
  // Prometheus anchors the whole expression at both ends.
  const patterns = names.map((name) => name.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&') + (name.endsWith('/') ? '.*' : ''));
  return `${label}=~${JSON.stringify(patterns.join('|'))}`;
}

function* restrictedTokens(query: string, matcher: string): Work<string[] | Problem> {
  const tree = yield* parse(query);
  if ('problem' in tree) return tree;
  const tokens: string[] = [];
  const open: string[] = [];
  let position = 0;
  let problem: string | undefined;

  /** Takes the text up to `end`, which lies in the innermost open node and in no child of it. */
  function take(end: number): void {
    const text = query.slice(position, end);
    const node = open.at(-1) ?? '';
    if (node === 'StringLiteral') {
      if (!STRING.test(text)) problem ??= `the string at character ${position + 1} is not closed, or has a bad escape`;
      tokens.push(text);
    } else if (node !== 'LineComment') {
      // An identifier may hold a colon, which anywhere else is a token of its own.
      for (const token of node === 'Identifier' ? [text] : (text.match(UNNAMED_TOKEN) ?? [])) {
        if (token === '}' && tokens.at(-1) !== '{' && tokens.at(-1) !== ',') tokens.push(',');
        if (token === '}') tokens.push(matcher);
        tokens.push(token);
      }
    }
    position = end;
  }

  tree.iterate({
    enter({ name, type, from }) {
      if (type.isError) problem ??= notPromql(from);
      if (READS_BY_ITSELF.has(name)) problem ??= `${name.toLowerCase()}() reads series by itself: use a join`;
      if (open.length >= MAX_QUERY_DEPTH) problem ??= `the query is nested more than ${MAX_QUERY_DEPTH} deep`;
      if (problem) return false;
      take(from);
      open.push(name);
      return true;
    },
    leave({ name, to }) {
      take(to);
      open.pop();
      if (name === 'VectorSelector' && tokens.at(-1) !== '}') tokens.push('{', matcher, '}');
    },
  });
  return problem === undefined ? tokens : { problem };
}

function* parse(query: string): Work<ReturnType<typeof parser.parse> | Problem> {
  const parsing = STRICT_PARSER.startParse(query);
  try {
    // A step takes one token, or one run of spaces.
    for (let count = 0; count <= MAX_QUERY_TOKENS; ) {
      if (query[parsing.parsedPos]?.trim() && ++count % TOKENS_A_STEP === 0) yield;
      const tree = parsing.advance();
      if (tree) return tree;
    }
    return { problem: `the query has more than ${MAX_QUERY_TOKENS} tokens` };
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    return { problem: notPromql(Number(/\d+/.exec(error.message)?.[0] ?? 0)) };
  }
}

function notPromql(position: number): string {
  return `the query is not PromQL, at character ${position + 1}`;
}
