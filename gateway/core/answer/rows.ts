import { isUtf8 } from 'node:buffer';
import type { Slice } from '../access/slice.ts';
import { Denial, type Detail } from '../denial.ts';
import type { Json } from '../json.ts';
import { Cursor, collect, embeddedIn, isContainer, pastBlanks, pastValue, pointerOf } from '../pointer.ts';
import type { Each, Steps } from '../policy/policy.ts';
import { NO_PAUSE, type Pause, STEP_LENGTH } from '../work.ts';
import { ownersIn } from './ownership.ts';

const MAX_VIOLATIONS = 100;
const NAMES_REMEMBERED = 1000;
/** The lists of an MCP result whose every item is a payload, and the members on the way to an item's text. */
const ITEM_LISTS = ['content', 'contents', 'messages'];
const TEXT_HOLDERS = ['resource', 'content'];
/** A result with one of these says that the real one is still to come. */
const PROMISES = ['task', 'taskId', 'inputRequests', 'requestState'];

/**
 * Where the payloads are: a `body` is one, and `lines` any number. An MCP `result` must hold some, and any other
 * `message` may.
 */
export type Payloads = 'body' | 'lines' | 'result' | 'message';

export interface Narrowed {
  readonly chunks: readonly Buffer[];
  readonly violations: readonly Denial[];
  readonly dropped: number;
}

/** Holds the rows of a successful answer to `each`. Whatever is not dropped stays as it was written. */
export async function narrowRows(
  chunks: readonly Buffer[],
  payloads: Payloads,
  rules: readonly Each[],
  slice: Pick<Slice, 'covers'>,
  pause = NO_PAUSE,
): Promise<Narrowed> {
  const bytes = Buffer.concat(chunks);
  if (!isUtf8(bytes)) throw new Denial('response-unreadable', { reason: 'The JSON is not valid UTF-8.' });
  const text = bytes.toString();
  const rows = new Rows(rules, slice, text.length > STEP_LENGTH ? pause : NO_PAUSE);
  const narrowed = await (payloads === 'body' || payloads === 'lines'
    ? rows.payload(text, payloads === 'lines')
    : rows.message(text, payloads === 'result')
  ).catch((error: unknown) => {
    throw error instanceof SyntaxError
      ? new Denial('response-unreadable', { reason: 'The JSON is malformed.' })
      : error;
  });
  return {
    chunks: narrowed === text ? chunks : [Buffer.from(narrowed)],
    violations: rows.violations,
    dropped: rows.dropped,
  };
}

/** A text, with the changes that one pass from its start to its end has made so far. */
class Draft {
  readonly #parts: string[] = [];
  #copied = 0;

  constructor(readonly text: string) {}

  replace(start: number, end: number, replacement = ''): void {
    this.#parts.push(this.text.slice(this.#copied, start) + replacement);
    this.#copied = end;
  }

  toString(): string {
    return this.#parts.length === 0 ? this.text : this.#parts.concat(this.text.slice(this.#copied)).join('');
  }
}

/** Does its work on the value at `start`, and gives that value's end. */
type Action = (draft: Draft, start: number) => Promise<number> | number;

class Rows {
  readonly violations: Denial[] = [];
  dropped = 0;
  readonly #covers: (name: string) => boolean;

  constructor(
    private readonly rules: readonly Each[],
    slice: Pick<Slice, 'covers'>,
    private readonly pause: Pause,
  ) {
    // Rows repeat a few names.
    const known = new Map<string, boolean>();
    const covers: (name: string) => boolean = (name) => {
      let isCovered = known.get(name);
      if (isCovered === undefined) {
        isCovered = slice.covers(name, 'read');
        if (known.size < NAMES_REMEMBERED) known.set(name, isCovered);
      }
      return isCovered;
    };
    this.#covers = covers;
  }

  /** A JSON-RPC message. A finished task holds its call's result one level down. */
  message(whole: string, mustHoldRows: boolean): Promise<string> {
    const result = async (draft: Draft, start: number, isOuter = true): Promise<number> => {
      const { text } = draft;
      if (text[start] !== '{') return this.#misfit(text, start, 'the result is no object');
      const before = this.violations.length;
      let [fits, isError] = [!mustHoldRows, false];
      const payload = (raw: string) => {
        fits = true;
        return this.payload(raw, false);
      };
      const member = new Cursor(text, start);
      while (member.next()) {
        const first = text[member.start];
        if (member.is('isError')) isError = first === 't';
        else if (member.is('structuredContent') && first !== 'n')
          member.end = await this.#replace(draft, member.start, payload);
        else if (ITEM_LISTS.some((key) => member.is(key)) && first !== 'n')
          member.end = await this.#items(draft, member.start, payload);
        else if (member.is('result') && isOuter) member.end = await result(draft, member.start, false);
        else if (PROMISES.some((key) => member.is(key))) fits = true;
      }
      if (isError) this.violations.length = before;
      else if (!fits) this.#report('rows-not-found', { reason: 'the result has no content' });
      return member.after;
    };
    return this.#pass(whole, (draft, start) => this.#at(draft, start, ['result'], result));
  }

  async payload(text: string, mayBeEmpty: boolean): Promise<string> {
    if (!mayBeEmpty && pastBlanks(text, 0) === text.length) this.#report('rows-not-found', { reason: 'it is empty' });
    let narrowed = text;
    for (const rule of this.rules) {
      const isList = rule.row.at(-1) === '*';
      const onMissing = () => this.#report('rows-not-found', { path: pointerOf(rule.row), reason: 'it is not there' });
      const action: Action = isList
        ? (draft, start) => this.#list(draft, start, rule)
        : ({ text: row }, start) => this.#row(row, start, rule)[1];
      narrowed = await this.#pass(narrowed, (draft, start) =>
        this.#at(draft, start, isList ? rule.row.slice(0, -1) : rule.row, action, onMissing),
      );
      for (const steps of rule.remove) {
        const without: Action = (draft, start) =>
          this.#filter(draft, start, (entry) => !entry.is(steps.at(-1) as string));
        narrowed = await this.#pass(narrowed, (draft, start) => this.#at(draft, start, steps.slice(0, -1), without));
      }
    }
    return narrowed;
  }

  /** The items of a result's list. Each must have text, and that text is a payload. */
  async #items(draft: Draft, start: number, payload: (text: string) => Promise<string>): Promise<number> {
    if (draft.text[start] !== '[') return this.#misfit(draft.text, start, "the result's content is no list");
    let texts = 0;
    const holder = async (at: number, depth: number): Promise<number | undefined> => {
      if (draft.text[at] !== '{' || depth > TEXT_HOLDERS.length) return undefined;
      const member = new Cursor(draft.text, at);
      while (member.next()) {
        if (TEXT_HOLDERS.some((key) => member.is(key))) member.end = await holder(member.start, depth + 1);
        if (!member.is('text') || draft.text[member.start] !== '"') continue;
        texts++;
        member.end = await this.#inString(draft, member.start, (text) =>
          payload(text).catch((error: unknown) => {
            if (!(error instanceof SyntaxError)) throw error;
            this.#report('rows-not-found', { reason: "a content item's text is not JSON" });
            return text;
          }),
        );
      }
      return member.after;
    };
    const item = new Cursor(draft.text, start);
    for (; item.next(); texts = 0) {
      item.end = await holder(item.start, 0);
      if (texts === 0) this.#report('rows-not-found', { reason: 'a content item has no text' });
    }
    return item.after;
  }

  #list(draft: Draft, start: number, rule: Each): Promise<number> | number {
    const { text } = draft;
    if (text.startsWith('null', start)) return start + 4;
    if (text[start] !== '[') return this.#misfit(text, start, `${pointerOf(rule.row)} ends in no list`);
    return this.#filter(draft, start, (item) => {
      const [isKept, end] = this.#row(text, item.start, rule);
      item.end = end;
      return isKept;
    });
  }

  #row(text: string, start: number, { row, at, like, drop }: Each): [isKept: boolean, end: number] {
    const values: Json[] = [];
    const end = collect(text, start, at, 0, values);
    const owners = ownersIn(values, like, this.#covers);
    if (Array.isArray(owners)) return [true, end];
    if (drop) this.dropped++;
    else this.#report('foreign-row', { ...owners, key: at.at(-1), path: pointerOf([...row, ...at]) });
    return [!drop, end];
  }

  /** Takes entries out of a container, each with one comma. */
  async #filter(draft: Draft, start: number, keeps: (entry: Cursor) => boolean): Promise<number> {
    if (!isContainer(draft.text, start)) return pastValue(draft.text, start);
    const entry = new Cursor(draft.text, start);
    /** Where the run of entries that are to go begins. Before any is kept, the comma after it goes with it. */
    let from: number | undefined;
    let [lastEnd, keptAny] = [start, false];
    while (entry.next()) {
      if (!keeps(entry)) {
        from ??= keptAny ? lastEnd : entry.from;
      } else {
        if (from !== undefined) draft.replace(from, keptAny ? lastEnd : entry.from);
        [from, keptAny] = [undefined, true];
      }
      lastEnd = entry.skip();
      const turn = this.pause();
      if (turn) await turn;
    }
    if (from !== undefined) draft.replace(from, lastEnd);
    return entry.after;
  }

  /** Acts on each value at `steps`, through strings of embedded JSON. */
  async #at(draft: Draft, start: number, steps: Steps, action: Action, onMissing = () => {}): Promise<number> {
    const { text } = draft;
    const [step, ...rest] = steps;
    if (text[start] === '"' && embeddedIn(text.slice(start, pastValue(text, start)))) {
      return this.#inString(draft, start, (inner) =>
        this.#pass(inner, (other, at) => this.#at(other, at, steps, action, onMissing)),
      );
    }
    const turn = this.pause();
    if (turn) await turn;
    if (step === undefined) return action(draft, start);
    let isThere = step === '*';
    const entry = isContainer(text, start) ? new Cursor(text, start) : undefined;
    while (entry?.next()) {
      if (!entry.is(step)) continue;
      isThere = true;
      entry.end = await this.#at(draft, entry.start, rest, action, onMissing);
    }
    if (!entry || !isThere) onMissing();
    return entry?.after ?? pastValue(text, start);
  }

  /** One pass over each document of a text. */
  async #pass(text: string, action: Action): Promise<string> {
    const draft = new Draft(text);
    for (let at = pastBlanks(text, 0); at < text.length; ) at = pastBlanks(text, await action(draft, at));
    return draft.toString();
  }

  #inString(draft: Draft, start: number, change: (text: string) => Promise<string>): Promise<number> {
    return this.#replace(draft, start, async (raw) => {
      await this.pause();
      const before = JSON.parse(raw) as string;
      const after = await change(before);
      await this.pause();
      return after === before ? raw : JSON.stringify(after);
    });
  }

  async #replace(draft: Draft, start: number, change: (raw: string) => Promise<string>): Promise<number> {
    const end = pastValue(draft.text, start);
    const before = draft.text.slice(start, end);
    const after = await change(before);
    if (after !== before) draft.replace(start, end, after);
    return end;
  }

  #misfit(text: string, start: number, reason: string): number {
    this.#report('rows-not-found', { reason });
    return pastValue(text, start);
  }

  #report(cause: 'foreign-row' | 'rows-not-found', detail: Detail): void {
    if (this.violations.length < MAX_VIOLATIONS) this.violations.push(new Denial(cause, detail));
  }
}
