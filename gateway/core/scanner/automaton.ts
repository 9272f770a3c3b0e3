import type { WalkRules } from '../walker/options.ts';
import { SYNTAX_CHARACTERS } from '../walker/syntax.ts';
import { documentScope } from './scope.ts';
import { shortcutPattern } from './shortcut.ts';
import { EVENT_BITS, Event, isSkippable, levelAt, pastShortcut, type State } from './state.ts';
import { NON_ASCII, transition } from './transition.ts';

/** A cell that has not been worked out yet. */
export const UNKNOWN = 0;
/** A cell that says "ask the walker". */
export const DOUBT = -1;

/** The column that holds the row to return to, when a container that opens from this row closes. */
export const RESUME = 0;
/** The column that holds how many levels of embedded JSON the row is inside. */
export const EMBEDDING = 1;
/** The column that holds the row in which a shortcut from this row ends, or zero if none starts here. */
export const PAST_SHORTCUT = 2;

const CONTROL_COLUMN = 3;
const PRINTABLE_COLUMN = 4;
const NON_ASCII_COLUMN = 5;

/** Ordinary answers need some hundreds of rows; this is several thousand. With the events, a row fits 31 bits. */
const MAX_CELLS = 1 << 19;

/**
 * {@link transition} as a table that fills in as it is used: a row for each state, and a column for each kind of
 * byte. A row is named by its offset. A positive cell is the next row, and a move with events is
 * `~(row << EVENT_BITS | events)`, so the scanner's loop has one test to make.
 */
export class Automaton {
  /** The column of each byte. */
  readonly columns = new Uint8Array(256);
  readonly start: number;
  /** Replaced when it grows. */
  table = new Int32Array(1 << 13);
  /** Whether it has run out of rows. Scans that need a new one then end in doubt. */
  full = false;

  readonly #width: number;
  readonly #states = new Map<number, State>();
  readonly #rows = new Map<string, number>();
  readonly #shortcuts: RegExp[] = [];

  constructor(private readonly rules: WalkRules) {
    this.columns.fill(CONTROL_COLUMN).fill(PRINTABLE_COLUMN, 0x20).fill(NON_ASCII_COLUMN, 0x80);
    let width = NON_ASCII_COLUMN + 1;
    const texts = ['\t\n\r', SYNTAX_CHARACTERS, ...rules.keys, ...rules.nameKeys, ...rules.ignore.flat()];
    for (const char of new Set(texts.join(''))) {
      if (char < NON_ASCII) this.columns[char.charCodeAt(0)] = width++;
    }
    this.#width = width;
    this.start = this.#rowOf([levelAt('value', 'none', documentScope(rules))]);
  }

  /** Works out the cell for `byte` in `row`. */
  learn(row: number, byte: number): void {
    const state = this.#states.get(row);
    const move = state && transition(state, byte < 0x80 ? String.fromCharCode(byte) : NON_ASCII, this.rules);
    // One move can add two rows, and row 0 is not used.
    this.full = (this.#states.size + 3) * this.#width > MAX_CELLS;
    let cell = DOUBT;
    if (move && !this.full) {
      const next = this.#rowOf(move.next);
      if (move.resume) this.#set(row + RESUME, this.#rowOf(move.resume));
      const past = pastShortcut(move.next);
      if (past) this.#set(next + PAST_SHORTCUT, this.#rowOf(past));
      const events = move.events | (isSkippable(move.next) ? Event.skip : 0);
      cell = events === 0 ? next : ~((next << EVENT_BITS) | events);
    }
    this.#set(row + (this.columns[byte] as number), cell);
  }

  shortcut(embedding: number): RegExp {
    this.#shortcuts[embedding] ??= shortcutPattern(this.rules, embedding);
    return this.#shortcuts[embedding];
  }

  /** Whether `row` lies outside any document. */
  isAtRest(row: number): boolean {
    const level = this.#states.get(row)?.[0];
    return level?.container === 'none' && level.phase === 'value';
  }

  #rowOf(state: State): number {
    const id = JSON.stringify(state);
    const known = this.#rows.get(id);
    if (known !== undefined) return known;
    const row = (this.#states.size + 1) * this.#width;
    if (row + this.#width > this.table.length) {
      const larger = new Int32Array(this.table.length * 2);
      larger.set(this.table);
      this.table = larger;
    }
    this.#rows.set(id, row);
    this.#states.set(row, state);
    this.#set(row + EMBEDDING, state.length - 1);
    return row;
  }

  #set(cell: number, value: number): void {
    this.table[cell] = value;
  }
}

/** Only a memo: a table holds nothing of any caller or answer but which of its cells were ever needed. */
const automata = new WeakMap<WalkRules, Automaton>();

/** The automaton that all scans under these rules share. One that a strange answer has filled is dropped. */
export function automatonFor(rules: WalkRules): Automaton {
  let automaton = automata.get(rules);
  if (!automaton || automaton.full) {
    automaton = new Automaton(rules);
    automata.set(rules, automaton);
  }
  return automaton;
}
