import { type WalkRules, watchesAnything } from '../walker/options.ts';
import { advance, isBlank, isWord, type Phase } from '../walker/syntax.ts';
import { isUnread, memberScope, nextIndex, notableKeys } from './scope.ts';
import { Event, isInName, type Level, levelAt, pastValue, type State } from './state.ts';

/** Stands for every character outside ASCII, and for each byte of one. */
export const NON_ASCII = '\x80';

const MAX_LEVELS = 4;
const ASCII_ESCAPE = /^(?:0|00|00[0-7].?)$/;

/** What one byte does. */
export interface Move {
  readonly next: State;
  readonly events: number;
  /** With `open`: the state to return to at the matching `close`. */
  readonly resume?: State;
}

/**
 * The scanner's whole logic, as a pure function that the automaton tabulates, so it need not be fast. It gives
 * undefined for "ask the walker". It may look at more than the walker does, but never at less.
 */
export function transition(state: State, char: string, rules: WalkRules): Move | undefined {
  return read({ state, at: 0, rules }, char);
}

/** One level of a state, about to be given a character. The levels above it have taken theirs. */
interface Cursor {
  readonly state: State;
  readonly at: number;
  readonly rules: WalkRules;
  /** Whether a level above wrote the character as an escape. */
  readonly escaped?: boolean;
}

function read(cursor: Cursor, char: string): Move | undefined {
  const level = cursor.state[cursor.at];
  if (!level) return undefined;
  const outcome = advance(level.phase, char, level.container);
  const started = isValueStart(level, char) ? ifOutlined(level, Event.valueStart) : 0;
  switch (outcome) {
    case 'broken':
      return breakOff(cursor);
    case 'open-object':
    case 'open-array': {
      const inside =
        outcome === 'open-object'
          ? levelAt('key-or-close', 'object', level.inner)
          : levelAt('value-or-close', 'array', level.inner);
      return { ...become(cursor, inside, started | Event.open), resume: become(cursor, pastValue(level)).next };
    }
    case 'close':
      return become(cursor, level, Event.close | (level.scope.outline > 0 ? Event.valueEnd : 0));
    case 'past-number': {
      const ended = ifOutlined(level, Event.numberEnd) | (level.role === 'name' ? Event.nameEnd : 0);
      return withEvents(read({ ...cursor, state: become(cursor, pastValue(level)).next }, char), ended);
    }
    case 'end':
      return level.role === 'key' ? endKey(cursor, level) : endValue(cursor, level);
    default:
      if (cursor.at === 0 && (outcome === 'word:aN' || outcome === 'word:nfinity')) return undefined;
      if (isValueStart(level, char)) return withEvents(startScalar(cursor, level, outcome), started);
      if (level.role === 'plain' || isWord(outcome)) return movePlain(cursor, level, outcome);
      return moveWithin(cursor, level, outcome, char);
  }
}

function startScalar(cursor: Cursor, level: Level, phase: Phase): Move | undefined {
  const isName = level.inner.values && !isWord(phase);
  if (isName && level.inner.like) return undefined;
  if (phase === 'string') {
    if (isName) return become(cursor, { ...level, phase, role: 'name' }, Event.textStart);
    return become(cursor, {
      ...level,
      phase,
      role: watchesAnything(cursor.rules) && !isUnread(level.inner) ? 'undecided' : 'plain',
    });
  }
  // A bare number or word as a document has no closing mark, and the parser has its own view of what may follow.
  if (cursor.at === 0 && level.container === 'none') return undefined;
  if (!isName) return become(cursor, { ...level, phase });
  return cursor.escaped ? undefined : become(cursor, { ...level, phase, role: 'name' }, Event.numberStart);
}

/** Between tokens, or inside one whose content does not matter. */
function movePlain(cursor: Cursor, level: Level, phase: Phase): Move {
  const { container, scope, index } = level;
  if (level.phase === 'comma-or-close' && phase === 'value') {
    return become(cursor, levelAt(phase, container, scope, nextIndex(scope, index)));
  }
  if (phase === 'string' && (level.phase === 'key' || level.phase === 'key-or-close')) {
    const events = scope.members || scope.outline > 1 ? Event.textStart : 0;
    return become(cursor, { ...level, phase, role: 'key', key: '' }, events);
  }
  return become(cursor, { ...level, phase, role: 'plain' });
}

/** Inside a key, a name, or a string that holds or may hold JSON. */
function moveWithin(cursor: Cursor, level: Level, phase: Phase, char: string): Move | undefined {
  if (level.role === 'name' || (level.role === 'key' && level.key === null)) return become(cursor, { ...level, phase });
  const hex = phase === 'hex1' ? '' : asciiDigits(level.hex, char);
  const moved = { ...level, phase, hex: phase === 'string' ? null : hex };
  const state = cursor.state.with(cursor.at, moved);
  if (phase !== 'string') return { next: state, events: 0 };

  const meant = meaning(level.phase, hex, char);
  if (level.role === 'key') return extendKey(cursor, moved, meant);
  if (level.role === 'undecided') return decide(cursor, moved, meant);
  return read({ ...cursor, state, at: cursor.at + 1, escaped: cursor.escaped || level.phase !== 'string' }, meant);
}

function asciiDigits(digits: string | null, char: string): string | null {
  return digits !== null && ASCII_ESCAPE.test(digits + char) ? digits + char : null;
}

/** The character that a string gains when `char` is read in `phase`. */
function meaning(phase: Phase, hex: string | null, char: string): string {
  if (phase === 'string') return char;
  if (phase === 'escape') return JSON.parse(`"\\${char}"`);
  return hex === null ? NON_ASCII : String.fromCharCode(Number.parseInt(hex, 16));
}

function extendKey(cursor: Cursor, level: Level, char: string): Move | undefined {
  const prefix = level.key ?? '';
  const notable = notableKeys(level.scope, cursor.rules);
  const wanted = notable.filter((key) => key.startsWith(prefix)).map((key) => key.charAt(prefix.length));
  if (char === NON_ASCII && wanted.some((next) => next >= NON_ASCII)) return undefined;
  return become(cursor, { ...level, key: wanted.includes(char) ? prefix + char : null });
}

function decide(cursor: Cursor, level: Level, char: string): Move | undefined {
  // A byte-order mark is blank, and cannot be told here from the rest of what is not ASCII.
  if (isBlank(char) || char === NON_ASCII) return become(cursor, level);
  if (char !== '{' && char !== '[') return become(cursor, { ...level, role: 'plain' });
  if (cursor.state.length >= MAX_LEVELS) return undefined;
  const { next } = become(cursor, { ...level, role: 'embedded' });
  const state = [...next, levelAt('value', 'none', { ...level.inner, outline: 0 })];
  return withEvents(read({ ...cursor, state, at: cursor.at + 1 }, char), Event.embed);
}

function endKey(cursor: Cursor, level: Level): Move {
  const { scope } = level;
  const inner = memberScope(scope, level.key, cursor.rules);
  const events = (scope.members ? Event.nameEnd : 0) | (scope.outline > 1 ? Event.keyEnd : 0);
  return become(cursor, { ...levelAt('colon', 'object', scope), inner }, events);
}

function endValue(cursor: Cursor, level: Level): Move | undefined {
  if (cursor.state.slice(cursor.at + 1).some(isInName)) return undefined;
  const ended = ifOutlined(level, Event.valueEnd) | (level.role === 'name' ? Event.nameEnd : 0);
  return become(cursor, pastValue(level), ended | (level.role === 'embedded' ? Event.leave : 0));
}

/** After a syntax error in embedded JSON, the rest of its string is prose. */
function breakOff(cursor: Cursor): Move | undefined {
  const holder = cursor.state[cursor.at - 1];
  if (!holder || cursor.state.slice(cursor.at).some(isInName)) return undefined;
  return become({ ...cursor, at: cursor.at - 1 }, { ...holder, role: 'plain' }, Event.leave);
}

function isValueStart({ phase }: Level, char: string): boolean {
  return (phase === 'value' || phase === 'value-or-close') && !isBlank(char);
}

function ifOutlined({ inner }: Level, event: number): number {
  return inner.outline > 0 ? event : 0;
}

/** Makes `level` the innermost, in the cursor's place. */
function become({ state, at }: Cursor, level: Level, events = 0): Move {
  return { next: [...state.slice(0, at), level], events };
}

function withEvents(move: Move | undefined, events: number): Move | undefined {
  return move && { ...move, events: move.events | events };
}
