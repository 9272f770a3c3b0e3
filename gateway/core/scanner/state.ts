import { afterValue, type Container, type Phase } from '../walker/syntax.ts';
import { elementScope, type Scope } from './scope.ts';

/** Where the reading of one level of text stands: of the message itself, or of the JSON in one of its strings. */
export interface Level {
  readonly phase: Phase;
  readonly container: Container;
  /** The container's scope. */
  readonly scope: Scope;
  /** In an array: the element being read, as far as it matters. */
  readonly index: number;
  /** The scope of the value being read. */
  readonly inner: Scope;
  /** What the string or number being read is. It is `undecided` until its first character that is not blank. */
  readonly role: 'plain' | 'key' | 'name' | 'undecided' | 'embedded';
  /** The key so far, while it may yet become one that a rule mentions. */
  readonly key: string | null;
  /** The digits so far of a `\u` escape, while it may yet stand for an ASCII character. */
  readonly hex: string | null;
}

/** The levels being read, outermost first. Each but the last is inside a string that holds the next. */
export type State = readonly Level[];

/** What a byte asks of the scanner, beyond a change of state. One byte can ask several things. */
export const Event = {
  /** An object or array opens. */
  open: 1 << 0,
  close: 1 << 1,
  /** A name or an outlined key starts after this byte. */
  textStart: 1 << 2,
  /** A number that is a name starts at this byte. */
  numberStart: 1 << 3,
  /** This byte ends the character that follows a name. */
  nameEnd: 1 << 4,
  /** A level of embedded JSON begins. */
  embed: 1 << 5,
  /** Embedded JSON ends, with whatever it left open. */
  leave: 1 << 6,
  /** This byte is the closing quote of an outlined key. */
  keyEnd: 1 << 7,
  /** This byte is the first of an outlined value. */
  valueStart: 1 << 8,
  /** This byte is the last of an outlined value. */
  valueEnd: 1 << 9,
  /** An outlined number ended just before this byte. */
  numberEnd: 1 << 10,
  /** Nothing changes until the next quote, backslash or control character. */
  skip: 1 << 11,
} as const;

export const EVENT_BITS = Object.keys(Event).length;

/** A level between two tokens. It remembers nothing of earlier ones, which keeps the states few. */
export function levelAt(phase: Phase, container: Container, scope: Scope, index = 0): Level {
  const inner = container === 'array' ? elementScope(scope, index) : scope;
  return { phase, container, scope, index, inner, role: 'plain', key: null, hex: null };
}

/** The level once the value being read is complete. */
export function pastValue({ container, scope, index }: Level): Level {
  // Only a first document has an outline. Of later ones it is enough to hear that they exist.
  const outline = container === 'none' ? Math.min(scope.outline, 1) : scope.outline;
  return levelAt(afterValue(container), container, { ...scope, outline }, index);
}

/** Whether every level is inside a string, and the innermost has no use for the characters that come next. */
export function isSkippable(state: State): boolean {
  return state.every(({ phase, role, key }) => phase === 'string' && role !== 'undecided' && key === null);
}

/** Within a key that no rule mentions, of an object whose members ask for no event: the state after any of them. */
export function pastShortcut(state: State): State | undefined {
  const level = state.at(-1);
  if (level?.role !== 'key' || !isSkippable(state) || level.scope.members || level.scope.outline > 1) return undefined;
  return state.with(-1, pastValue(level));
}

/** Whether to stop here would cut a name short. */
export function isInName({ role, scope }: Level): boolean {
  return role === 'name' || (role === 'key' && scope.members);
}
