import { closestMatch } from 'leven';

/**
 * Bad usage or a bad file. The message says what is wrong, where, and what to do next; a command prints it as it
 * is and exits with status 2.
 */
export class InputError extends Error {}

/** Escapes what a terminal would obey or hide, so that an outsider's text stays text. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`);
}

const MOST_LISTED = 20;

/** The fix for a name that is not among `known`: the nearest one if it looks like a slip, else the choices. */
export function suggestion(name: string, known: readonly string[]): string {
  const folded = known.map((candidate) => candidate.toLowerCase());
  const nearest = closestMatch(name.toLowerCase(), folded, { maxDistance: name.length > 3 ? 3 : 1 });
  if (nearest !== undefined) return `did you mean ${JSON.stringify(known[folded.indexOf(nearest)])}?`;
  if (known.length === 0) return 'none is defined';
  return `use one of ${known.slice(0, MOST_LISTED).join(', ')}${known.length > MOST_LISTED ? ', ...' : ''}`;
}
