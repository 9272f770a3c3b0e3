import { MAX_NAME_LENGTH, type WalkRules } from '../walker/options.ts';
import { type Automaton, automatonFor, DOUBT, EMBEDDING, PAST_SHORTCUT, RESUME, UNKNOWN } from './automaton.ts';
import { nextSpecial, viewOf } from './bytes.ts';
import { Names, textOf } from './names.ts';
import { type Member, Outline } from './outline.ts';
import { EVENT_BITS, Event } from './state.ts';
import { Utf8Check } from './utf8-check.ts';

export interface ScanOptions {
  readonly rules: WalkRules;
  readonly maxDepth: number;
  /** Whether the bytes are any number of documents, as JSON Lines is, rather than exactly one. */
  readonly lines: boolean;
  /** The keys whose members the outline notes. */
  readonly outlined?: ReadonlySet<string>;
  /** Whether the caller may see a name. It must give one answer for one name throughout a check. */
  covers(name: string): boolean;
}

const BYTE_ORDER_MARK = [0xef, 0xbb, 0xbf];
const OPEN_BRACE = 0x7b;
const STEP_BYTES = 16_384;

/** Working out a cell costs as much as reading thousands of bytes, so a step, and a scan, does only so many. */
const LESSONS_PER_STEP = 32;
const MAX_LESSONS = 8192;

// The compiler folds a module's own constants into the hot loop, but not imported ones.
const { open: OPEN, close: CLOSE, textStart: TEXT_START, nameEnd: NAME_END, skip: SKIP } = Event;
const ROW_SHIFT = EVENT_BITS;
const RARE_EVENTS = ((1 << EVENT_BITS) - 1) & ~(OPEN | CLOSE | TEXT_START | NAME_END | SKIP);

/** One pass over the bytes of a message. It can find the message clean; anything else is for the walker to say. */
export class Scanner {
  /** Whether the walker must be asked. From then on the scanner reads nothing. */
  doubts = false;

  readonly #automaton: Automaton;
  readonly #names: Names;
  readonly #utf8 = new Utf8Check();
  readonly #outline: Outline;
  /** For each open container, the row to return to. */
  readonly #resumes: number[] = [];
  /** For each level of embedded JSON, the depth at which it began. */
  readonly #embeddedAt: number[] = [];
  #depth = 0;
  #row: number;
  #lessons = 0;
  #markLength = 0;
  /** The offset of the name or key being read. */
  #textStart = 0;
  /** The chunk being read, its offset in the message, and the next byte in it. */
  #index = 0;
  #base = 0;
  #at = 0;
  /** The bytes of this step as Latin-1, once a shortcut has needed them, and their offset in the chunk. */
  #window = '';
  #windowStart = 0;

  /** `chunks` is the message so far. The caller goes on appending to it, but never an empty chunk. */
  constructor(
    private readonly options: ScanOptions,
    private readonly chunks: readonly Buffer[],
  ) {
    this.#automaton = automatonFor(options.rules);
    this.#outline = new Outline(options.outlined);
    this.#names = new Names(options.covers);
    this.#row = this.#automaton.start;
  }

  /** Whether there are bytes for {@link step} to read. */
  get behind(): boolean {
    return !this.doubts && this.#index < this.chunks.length;
  }

  /** Reads on for a short while. */
  step(): void {
    const chunk = this.chunks[this.#index];
    if (!chunk) return;
    const from = this.#at;
    this.#window = '';
    this.#skipMark(chunk);
    this.#run(chunk, Math.min(chunk.length, from + STEP_BYTES));
    const finished = this.#at === chunk.length;
    if (!this.#utf8.write(finished && from === 0 ? chunk : chunk.subarray(from, this.#at))) this.doubts = true;
    if (!finished) return;
    this.#index++;
    this.#base += chunk.length;
    this.#at = 0;
  }

  /** Whether the message is clean, if it ends here. */
  isClean(): boolean {
    if (this.doubts || this.behind || !this.#utf8.end() || !this.#automaton.isAtRest(this.#row)) return false;
    return this.options.lines || this.#outline.documents === 1 || this.#base === this.#markLength;
  }

  /** For a clean message that is one object: its members. */
  outline(): readonly Member[] | undefined {
    return this.#outline.members();
  }

  /** Part of a mark, followed by anything else, is either not UTF-8 or not JSON, so it needs no test here. */
  #skipMark(chunk: Buffer): void {
    while (this.#base + this.#at === this.#markLength && this.#markLength < BYTE_ORDER_MARK.length) {
      if (chunk[this.#at] !== BYTE_ORDER_MARK[this.#markLength]) return;
      this.#markLength++;
      this.#at++;
    }
  }

  #run(chunk: Buffer, end: number): void {
    const lastLesson = this.#lessons + LESSONS_PER_STEP;
    let cell = this.#follow(chunk, end);
    while (cell === UNKNOWN && this.#lessons++ < lastLesson) {
      this.#automaton.learn(this.#row, chunk[this.#at] as number);
      cell = this.#follow(chunk, end);
    }
    this.doubts = cell === DOUBT || this.#lessons > MAX_LESSONS;
  }

  /** The hot loop: follows the table as far as it can, and gives the cell that it stopped at. */
  #follow(chunk: Buffer, end: number): number {
    const { table, columns } = this.#automaton;
    const view = viewOf(chunk);
    let row = this.#row | 0;
    let at = this.#at | 0;
    let cell = row;
    for (; at < end; at++) {
      cell = table[(row + (columns[view.getUint8(at)] as number)) | 0] as number;
      if (cell <= 0) {
        if (cell === UNKNOWN || cell === DOUBT) break;
        const move = ~cell;
        cell = move >> ROW_SHIFT;
        if (move & RARE_EVENTS) this.#actRarely(move, chunk, at);
        if (move & NAME_END && !this.#passName(view, at, table[row + EMBEDDING] as number)) return DOUBT;
        if (move & TEXT_START) this.#textStart = this.#base + at + 1;
        if (move & SKIP) {
          const past = table[cell + PAST_SHORTCUT] as number;
          const length = past === 0 ? 0 : this.#shortcut(chunk, at + 1, end, table[cell + EMBEDDING] as number);
          if (length > 0) cell = past;
          at = length > 0 ? (at + length) | 0 : nextSpecial(view, at + 1, end) - 1;
        } else if (move & OPEN) {
          if (this.#depth >= this.options.maxDepth) return DOUBT;
          this.#resumes[this.#depth++] = table[row + RESUME] as number;
        } else if (move & CLOSE) {
          cell = (this.#resumes[--this.#depth] as number) | 0;
        }
      }
      row = cell;
    }
    this.#row = row;
    this.#at = at;
    return cell;
  }

  /** How many bytes from `start` on hold nothing to look at. */
  #shortcut(chunk: Buffer, start: number, end: number, embedding: number): number {
    if (this.#window === '') [this.#window, this.#windowStart] = [chunk.toString('latin1', start, end), start];
    const pattern = this.#automaton.shortcut(embedding);
    const from = start - this.#windowStart;
    pattern.lastIndex = from;
    return pattern.test(this.#window) ? pattern.lastIndex - from : 0;
  }

  #actRarely(move: number, chunk: Buffer, at: number): void {
    const offset = this.#base + at;
    const embedding = this.#automaton.table[(move >> EVENT_BITS) + EMBEDDING] as number;
    if (move & Event.numberStart) this.#textStart = offset;
    if (move & Event.embed) this.#embeddedAt[embedding - 1] = this.#depth;
    if (move & Event.leave) this.#depth = this.#embeddedAt[embedding] as number;
    if (move & Event.keyEnd && this.#outline.wanted) this.#outline.key(this.#key(chunk, at));
    if (move & Event.valueStart) this.#outline.start(this.#depth, offset, chunk[at] === OPEN_BRACE);
    if (move & Event.numberEnd) this.#outline.end(this.#depth, offset);
    if (move & Event.valueEnd) this.#outline.end(move & Event.close ? this.#depth - 1 : this.#depth, offset + 1);
  }

  #passName(view: DataView, at: number, embedding: number): boolean {
    const chunk = this.chunks[this.#index] as Buffer;
    const start = this.#textStart - this.#base;
    if (at - start > MAX_NAME_LENGTH) return false;
    if (start >= 0) return this.#names.pass(chunk, view, start, at + 1, embedding);
    const joined = this.#join(chunk, at);
    return this.#names.pass(joined, viewOf(joined), 0, joined.length, embedding);
  }

  #key(chunk: Buffer, at: number): string | undefined {
    const start = this.#textStart - this.#base;
    if (at - start > MAX_NAME_LENGTH) return undefined;
    if (start >= 0) return textOf(chunk, start, at + 1, 0);
    const joined = this.#join(chunk, at);
    return textOf(joined, 0, joined.length, 0);
  }

  /** The bytes of a name or key that began in an earlier chunk, up to and including `at`. */
  #join(chunk: Buffer, at: number): Buffer {
    const parts = [chunk.subarray(0, at + 1)];
    let missing = this.#base - this.#textStart;
    for (let index = this.#index - 1; missing > 0; index--) {
      const part = (this.chunks[index] as Buffer).subarray(-missing);
      parts.push(part);
      missing -= part.length;
    }
    return Buffer.concat(parts.reverse());
  }
}
