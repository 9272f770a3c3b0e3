import type { WalkRules } from '../walker/options.ts';

const PLAIN = String.raw`[^"\\\x00-\x1f]`;
/** What a key may hold, so that it is a watched one only if its bytes are the same. */
const PLAIN_ASCII = String.raw`[^"\\\x00-\x1f\x80-\xff]`;
const NUMBER = String.raw`-?(?:[1-9]\d*|0)(?:\.\d+)?(?:[eE][+-]?\d+)?`;

/**
 * Most of an answer is members that cannot matter: a key that is not watched, and a value that is no object, array or
 * embedded JSON. This pattern passes over a run of them, faster than the table because it is compiled to machine code.
 * It reads bytes as Latin-1, from within a key that is known not to be watched to the end of a value. It takes only the
 * usual spellings: whatever it does not match is left to the table.
 */
export function shortcutPattern({ keys, nameKeys }: WalkRules, embedding: number): RegExp {
  const written = (text: string) => literal(embedded(text, embedding));
  const backslash = written('\\');
  // .NET writes the quotes of embedded JSON as \u0022.
  const quote = embedding === 1 ? String.raw`\\(?:"|u0022)` : written('"');
  const indent = `(?: |${embedding === 0 ? '\\n' : written('\n')} *)?`;

  const escaped = `${backslash}(?:[bfnrt/]|u[0-9a-fA-F]{4}|${quote}|${backslash})`;
  // JSON may follow a blank, an escape or a byte-order mark, which starts with 0xef.
  const notJson = String.raw`[^"\\\x00-\x20[{\xef]`;
  const string = `${quote}(?:${notJson}${PLAIN}*(?:${quote}|(?:${escaped}${PLAIN}*)+${quote})|${quote})`;
  const afterKey = `${quote}: ?(?:${string}|${NUMBER}|true|false|null)`;

  const watched = [...keys, ...nameKeys].map(literal).join('|');
  const member = `${quote}(?!(?:${watched})${quote})${PLAIN_ASCII}*${afterKey}`;
  // What follows shows that a number at the end is whole.
  return new RegExp(`${PLAIN}*${afterKey}(?:,${indent}${member})*(?=${indent}[,}])`, 'y');
}

function embedded(text: string, times: number): string {
  return times === 0 ? text : embedded(JSON.stringify(text).slice(1, -1), times - 1);
}

function literal(text: string): string {
  return text.replace(/\W/g, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`);
}
