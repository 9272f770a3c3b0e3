import { endOfString, endOfValue, Json, pastSpace } from './json.ts';
import type { Steps } from './policy/policy.ts';

const [QUOTE, COMMA, COLON, BACKSLASH, OPEN_BRACE] = [0x22, 0x2c, 0x3a, 0x5c, 0x7b];
const BLANKS = /[ \t\r\n\ufeff]*/y;
// Patterns pass over text three times as fast as a loop. Their repeats are bounded, since each one takes stack.
const IN_STRING = String.raw`[^"\\]*(?:\\.[^"\\]*){0,1000}`;
const STRING_PART = new RegExp(IN_STRING, 'sy');
/** By step. Steps come from policies, never from a caller or an answer. */
const PATTERNS = new Map<string, RegExp>();

/**
 * Steps through the members or items of the container at `open`, in one pass and in place. Whoever reads a value to
 * its end sets `end`, so that it is not read again. Throws a `SyntaxError` where the structure is not JSON's.
 */
export class Cursor {
  /** Where the entry begins, where its value does, and just past that. */
  from = 0;
  start = 0;
  end: number | undefined;
  /** Just past the container, once it has been read. */
  after = 0;
  readonly isObject: boolean;
  readonly #close: number;
  #index = -1;
  #keyEnd = 0;
  #keyIsEscaped = false;

  constructor(
    private readonly text: string,
    open: number,
  ) {
    this.isObject = text.charCodeAt(open) === OPEN_BRACE;
    this.#close = text.charCodeAt(open) + 2;
    this.end = open + 1;
  }

  next(): boolean {
    const text = this.text;
    let at = pastSpace(text, this.skip());
    if (text.charCodeAt(at) === this.#close) {
      this.after = at + 1;
      return false;
    }
    if (++this.#index > 0) at = this.#past(COMMA, at);
    this.from = at;
    if (this.isObject) {
      if (text.charCodeAt(at) !== QUOTE) throw new SyntaxError();
      let end = at + 1;
      while (end < text.length && text.charCodeAt(end) !== QUOTE && text.charCodeAt(end) !== BACKSLASH) end++;
      this.#keyIsEscaped = text.charCodeAt(end) !== QUOTE;
      this.#keyEnd = this.#keyIsEscaped ? endOfString(text, at) : end + 1;
      at = this.#past(COLON, pastSpace(text, this.#keyEnd));
    }
    this.start = at;
    this.end = undefined;
    return true;
  }

  /** Gives the end of the value. */
  skip(): number {
    this.end ??= pastValue(this.text, this.start);
    return this.end;
  }

  /** Whether the entry is the one that a pointer's step names. */
  is(step: string): boolean {
    if (step === '*') return true;
    if (!this.isObject) return step === String(this.#index);
    if (this.#keyIsEscaped) return JSON.parse(this.text.slice(this.from, this.#keyEnd)) === step;
    return this.#keyEnd - this.from - 2 === step.length && this.text.startsWith(step, this.from + 1);
  }

  #past(code: number, at: number): number {
    if (this.text.charCodeAt(at) !== code) throw new SyntaxError();
    return pastSpace(this.text, at + 1);
  }
}

export function isContainer(text: string, at: number): boolean {
  return (text.charCodeAt(at) | 0x20) === OPEN_BRACE;
}

export function pastValue(text: string, start: number): number {
  const end = text.charCodeAt(start) === QUOTE ? pastString(text, start) : endOfValue(text, start);
  if (end === start || end > text.length) throw new SyntaxError();
  return end;
}

export function pastBlanks(text: string, from: number): number {
  return past(BLANKS, text, from);
}

function pastString(text: string, start: number): number {
  let at = start + 1;
  while (at < text.length - 1 && text.charCodeAt(at) !== QUOTE) at = past(STRING_PART, text, at);
  if (text.charCodeAt(at) !== QUOTE) throw new SyntaxError();
  return at + 1;
}

function past(pattern: RegExp, text: string, from: number): number {
  pattern.lastIndex = from;
  return pattern.test(text) ? pattern.lastIndex : from;
}

/** The JSON that a string holds, if it starts like an object or an array. */
export function embeddedIn(raw: string): string | undefined {
  const text = raw.startsWith('"') ? (JSON.parse(raw) as string) : '';
  return isContainer(text, pastBlanks(text, 0)) ? text : undefined;
}

/** Every value at a pointer, in each document of a text. A repeated key counts each time, and so does each item of a list. */
export function valuesAt(text: string, steps: Steps): Json[] {
  const found: Json[] = [];
  for (let at = pastBlanks(text, 0); at < text.length; ) at = pastBlanks(text, collect(text, at, steps, 0, found));
  return found;
}

/** The same for the one value at `start`, from the step at `index` on. Gives that value's end. */
export function collect(text: string, start: number, steps: Steps, index: number, found: Json[]): number {
  const step = steps[index];
  if (step === undefined || !isContainer(text, start)) {
    const value = Json.ofChecked(text.slice(start, pastValue(text, start)));
    const inner = step === undefined ? undefined : embeddedIn(value.raw);
    if (inner) for (const each of valuesAt(inner, steps.slice(index))) found.push(each);
    else if (step === undefined) for (const each of value.isArray ? value.items : [value]) found.push(each);
    return start + value.raw.length;
  }
  const cursor = new Cursor(text, start);
  const others = cursor.isObject && step !== '*' ? membersOtherThan(step) : undefined;
  while (cursor.next()) {
    if (cursor.is(step)) cursor.end = collect(text, cursor.start, steps, index + 1, found);
    if (others) cursor.end = past(others, text, cursor.skip());
  }
  return cursor.after;
}

/** Matches a run of members whose value is no container, and whose key has no escape and cannot be `step`. */
function membersOtherThan(step: string): RegExp {
  let pattern = PATTERNS.get(step);
  if (!pattern) {
    const member = String.raw`"(?!${step.replace(/\W/g, '.')}")[^"\\]*": ?(?:"${IN_STRING}"|[\w.+-]+)`;
    pattern = new RegExp(String.raw`(?:,[ \t\r\n]*${member}){0,100}`, 'sy');
    PATTERNS.set(step, pattern);
  }
  return pattern;
}

/** A JSON Pointer, from its steps. */
export function pointerOf(steps: Steps): string {
  return steps.map((step) => `/${step.replaceAll('~', '~0').replaceAll('/', '~1')}`).join('');
}
