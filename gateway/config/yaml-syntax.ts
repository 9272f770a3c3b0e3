import type { ErrorCode } from 'yaml';

const QUOTE_IT = 'put the value in quotes';
const INDENTATION = 'the indentation is off, or a bracket is not closed: line it up with its siblings';

/** The parser's own messages can quote the file, and so a secret in it. These never do. */
const ADVICE: Partial<Record<ErrorCode, string>> = {
  BAD_ALIAS: `"*" starts an alias and "&" an anchor: if you mean the character, ${QUOTE_IT}`,
  BAD_DQ_ESCAPE: 'a backslash in double quotes starts an escape: use single quotes',
  BAD_INDENT: INDENTATION,
  BAD_SCALAR_START: `a plain value cannot start with this character: ${QUOTE_IT}`,
  BLOCK_AS_IMPLICIT_KEY: `line the key up with its siblings; if a value holds ": ", ${QUOTE_IT}`,
  MISSING_CHAR:
    'a closing quote, bracket, comma or ":" is missing; inside [] or {}, quote a value that holds any of ,[]{}',
  MULTILINE_IMPLICIT_KEY: 'a key needs a ":" and a space after it, on the same line',
  MULTIPLE_DOCS: 'the file holds several documents: remove the "---" between them',
  RESOURCE_EXHAUSTION: 'it is nested too deeply: flatten it',
  TAB_AS_INDENT: 'it is indented with a tab: use spaces',
  TAG_RESOLVE_FAILED: `"!" starts a tag, and this one is unknown: remove it, or ${QUOTE_IT}`,
};

/** What pasting leaves in a line. The parser's code for these points elsewhere. */
const PASTED: readonly (readonly [RegExp, string])[] = [
  [/^```/, 'this line is a Markdown code fence: remove it, and the closing one'],
  [/(?:^ *|[:-])\u00a0/, 'this line has a no-break space, as text copied from a web page does: type a plain one'],
];

/** What to do about a syntax error, given the text of its line. */
export function syntaxAdvice(code: ErrorCode, line = ''): string {
  // The parser has no code of its own for a tab within a list's entry.
  const isTab = code === 'UNEXPECTED_TOKEN' && /^ *\t/.test(line);
  const advice = PASTED.find(([sign]) => sign.test(line))?.[1] ?? ADVICE[isTab ? 'TAB_AS_INDENT' : code];
  return `not valid YAML: ${advice ?? 'check the indentation, and quote a value that holds any of ,:#[]{}'}`;
}
