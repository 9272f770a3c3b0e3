import { randomBytes } from 'node:crypto';

/** A new ref: 128 random bits in hex, so that it says nothing and never reads as a flag. */
export function newRef(): string {
  return randomBytes(16).toString('hex');
}

/** The ref in what a person pasted: the ref alone, a denial's body however it was quoted, or a log line. */
export function refIn(text: string): string | undefined {
  const match = /\bref\W{1,12}([0-9a-f]{32})\b/i.exec(text) ?? /^\W*([0-9a-f]{32})\W*$/i.exec(text);
  return match?.[1]?.toLowerCase();
}
