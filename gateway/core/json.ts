import { atOnce, STEP_LENGTH, type Work } from './work.ts';

const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const [SPACE, COMMA, COLON] = [0x20, 0x2c, 0x3a];
/** A square bracket is a brace without this bit. */
const BRACE_BIT = 0x20;
const [OPEN_BRACE, CLOSE_BRACE] = [0x7b, 0x7d];
const LETTER_U = 0x75;
/** The gateway reads no member that lies deeper in a request. */
const INDEXED_DEPTH = 5;
const MEMBER_BYTES = 160;
const NOT_JSON = { problem: 'is not valid JSON' };

interface Problem {
  readonly problem: string;
}

/** An object or array that is being read. */
interface Open {
  /** An object's members so far. They have their values only if it is indexed. */
  readonly members: Map<string, Json> | undefined;
  readonly isIndexed: boolean;
  /** The member whose value is being read, and where that starts. */
  key: string | undefined;
  from: number;
}

/**
 * A value inside valid JSON text. It is read in place and on demand, so that what is not changed keeps its
 * spelling: `JSON.parse` and `JSON.stringify` would round large integers.
 */
export class Json {
  #members: Map<string, Json> | undefined;
  #repeatsKey = false;

  private constructor(readonly raw: string) {}

  static parse(text: string, maxDepth: number): Json | Problem {
    return atOnce(Json.read(text, maxDepth));
  }

  /**
   * Reads text that every parser would read alike: valid, with no repeated key, and at most `maxDepth` deep. This pass
   * looks for the last two. It also notes the members of long objects, which would take too long to find in one step.
   */
  static *read(text: string, maxDepth: number): Work<Json | Problem> {
    const whole = new Json(text.trim());
    const open: Open[] = [];
    const syntax = new Syntax(text, open);
    let top: Open | undefined;
    /** The members of the value that has just ended, if they are kept. */
    let closed: Map<string, Json> | undefined;
    let [stringStart, stringEnd, keys] = [0, 0, 0];
    try {
      for (let at = 0; at < text.length; at++) {
        const code = text.charCodeAt(at);
        if (code === QUOTE) {
          const isValue = !top?.members || top.key !== undefined;
          stringStart = at++;
          for (;;) {
            at = withinString(text, at, isValue ? Math.min(syntax.due, text.length) : text.length);
            if (at >= text.length || text.charCodeAt(at) === QUOTE) break;
            syntax.cut(at, 'string');
            yield keys * MEMBER_BYTES;
            keys = 0;
          }
          stringEnd = at + 1;
        } else if ((code | BRACE_BIT) === OPEN_BRACE) {
          const members = code === OPEN_BRACE ? new Map() : undefined;
          const isIndexed = members !== undefined && (top?.isIndexed ?? true) && open.length < INDEXED_DEPTH;
          top = { members, isIndexed, key: undefined, from: 0 };
          if (open.push(top) > maxDepth) return { problem: `nests deeper than ${maxDepth}` };
        } else if (code === COLON) {
          if (!top?.members) return NOT_JSON;
          const key = unquote(text.slice(stringStart, stringEnd));
          if (top.members.has(key)) return { problem: `repeats the key ${JSON.stringify(key.slice(0, 64))}` };
          top.key = key;
          top.from = at + 1;
          closed = undefined;
          keys++;
        } else if (code === COMMA || (code | BRACE_BIT) === CLOSE_BRACE) {
          if (!top) return NOT_JSON;
          if (top.key !== undefined) {
            const value = top.isIndexed ? new Json(text.slice(top.from, at).trim()) : whole;
            if (closed && (value.raw.length > STEP_LENGTH || text.length <= STEP_LENGTH)) value.#members = closed;
            else keys -= closed?.size ?? 0;
            top.members?.set(top.key, value);
            top.key = undefined;
          }
          if (code !== COMMA) {
            closed = top.isIndexed ? top.members : undefined;
            if (!closed) keys -= top.members?.size ?? 0;
            open.pop();
            top = open.at(-1);
          } else if (at >= syntax.due) {
            syntax.cut(at, 'comma');
            yield keys * MEMBER_BYTES;
            keys = 0;
          }
        }
      }
      syntax.end();
    } catch {
      return NOT_JSON;
    }
    whole.#members = closed;
    return whole;
  }

  /** For one value that a parser has already accepted. Of a repeated key, the last is read. */
  static ofChecked(text: string): Json {
    return new Json(text);
  }

  static of(value: unknown): Json {
    return new Json(JSON.stringify(value));
  }

  static object(members: Iterable<readonly [string, Json]>): Json {
    return new Json(`{${Array.from(members, ([key, value]) => `${JSON.stringify(key)}:${value.raw}`).join(',')}}`);
  }

  static array(items: readonly Json[]): Json {
    return new Json(`[${items.map((item) => item.raw).join(',')}]`);
  }

  get isObject(): boolean {
    return this.raw.startsWith('{');
  }

  get isArray(): boolean {
    return this.raw.startsWith('[');
  }

  /** The value, if it is a string. */
  get string(): string | undefined {
    return this.raw.startsWith('"') ? unquote(this.raw) : undefined;
  }

  /** A string's value, or a number or boolean as it is written. */
  get scalar(): string | undefined {
    return this.isObject || this.isArray || this.raw === 'null' ? undefined : (this.string ?? this.raw);
  }

  /** Empty unless it is an object. */
  get members(): ReadonlyMap<string, Json> {
    if (this.#members) return this.#members;
    this.#members = new Map();
    const parts = this.isObject ? split(this.raw) : [];
    for (let index = 0; index < parts.length; index += 2) {
      this.#members.set(unquote(parts[index] as string), new Json(parts[index + 1] as string));
    }
    this.#repeatsKey = this.#members.size * 2 < parts.length;
    return this.#members;
  }

  /** Empty unless it is an array. */
  get items(): Json[] {
    return this.isArray ? split(this.raw).map((raw) => new Json(raw)) : [];
  }

  /** The same, each found only when it is asked for. */
  *eachItem(): Iterable<Json> {
    const text = this.isArray ? this.raw : '';
    for (let start = pastSpace(text, 1); start < text.length - 1; ) {
      const end = endOfValue(text, start);
      yield new Json(text.slice(start, end));
      start = pastSpace(text, pastSpace(text, end) + 1);
    }
  }

  get(...path: readonly string[]): Json | undefined {
    let found: Json | undefined = this;
    for (const key of path) found = found?.members.get(key);
    return found;
  }

  /** A copy with the member at `path` set, or removed. Missing objects on the way are created. */
  with([key, ...rest]: readonly string[], value: Json | undefined): Json {
    if (key === undefined) return value ?? this;
    const members = new Map(this.members);
    const child = rest.length > 0 ? (members.get(key) ?? Json.of({})).with(rest, value) : value;
    if (child?.raw === members.get(key)?.raw) return this;
    if (child) members.set(key, child);
    else members.delete(key);
    const changed = Json.object(members);
    changed.#members = members;
    return changed;
  }

  /** Changes or drops each member or item. Gives this very value if `change` saw all of it and kept it. */
  map(change: (value: Json, key: string) => Json | undefined): Json {
    const before = this.isObject ? [...this.members] : this.items.map((item, index) => [`${index}`, item] as const);
    const after = before.flatMap(([key, value]) => {
      const changed = change(value, key);
      return changed ? [[key, changed] as const] : [];
    });
    const kept = after.length === before.length && after.every(([, value], index) => value === before[index]?.[1]);
    if (kept && !this.#repeatsKey) return this;
    return this.isObject ? Json.object(after) : Json.array(after.map(([, value]) => value));
  }
}

/** Every string among a value's values, at any depth. */
export function stringsIn(value: Json): string[] {
  return value.string === undefined ? [...value.items, ...value.members.values()].flatMap(stringsIn) : [value.string];
}

function unquote(raw: string): string {
  return raw.includes('\\') ? (JSON.parse(raw) as string) : raw.slice(1, -1);
}

/** The items of an array, or the keys and values of an object in turn. */
function split(container: string): string[] {
  const parts: string[] = [];
  for (let start = pastSpace(container, 1); start < container.length - 1; ) {
    const end = endOfValue(container, start);
    parts.push(container.slice(start, end));
    start = pastSpace(container, pastSpace(container, end) + 1);
  }
  return parts;
}

export function pastSpace(text: string, from: number): number {
  let at = from;
  while (at < text.length && text.charCodeAt(at) <= SPACE) at++;
  return at;
}

/** Past the text's end if the value is cut off. */
export function endOfValue(text: string, start: number): number {
  let depth = 0;
  let at = start;
  while (at < text.length) {
    const code = text.charCodeAt(at);
    const closes = (code | BRACE_BIT) === CLOSE_BRACE;
    if (depth === 0 && (closes || code === COMMA || code === COLON || code <= SPACE)) return at;
    if (closes) depth--;
    else if ((code | BRACE_BIT) === OPEN_BRACE) depth++;
    at = code === QUOTE ? endOfString(text, at) : at + 1;
  }
  return at + depth;
}

export function endOfString(text: string, start: number): number {
  let at = start + 1;
  while (at < text.length && text.charCodeAt(at) !== QUOTE) at += text.charCodeAt(at) === BACKSLASH ? 2 : 1;
  return at + 1;
}

/** Goes on to a string's closing quote, or stops near `limit` between two of its characters. */
function withinString(text: string, from: number, limit: number): number {
  let at = from;
  for (let code = text.charCodeAt(at); at < limit && code !== QUOTE; code = text.charCodeAt(at)) {
    at += code !== BACKSLASH ? 1 : text.charCodeAt(at + 1) === LETTER_U ? 6 : 2;
  }
  return at;
}

/**
 * Has `JSON.parse` judge a text piece by piece, and throws what it throws. A piece is finished with what would close
 * all that is open, and the next one starts by opening the same again. So a cut in a wrong place can only refuse.
 */
class Syntax {
  /** From here on, the next cut is due. */
  due = STEP_LENGTH;
  #from = 0;
  #opening = '';

  constructor(
    private readonly text: string,
    private readonly open: readonly Open[],
  ) {}

  /** Cuts before a comma, or within a string that is a value. */
  cut(at: number, where: 'comma' | 'string'): void {
    const { open } = this;
    const filler = where === 'string' ? '"' : open.at(-1)?.members ? ',"":0' : ',0';
    const closing = open.reduceRight((text, { members }) => text + (members ? '}' : ']'), filler);
    JSON.parse(this.#opening + this.text.slice(this.#from, at) + closing);
    this.#opening = open.map(({ members }) => (members ? '{"":' : '[')).join('') + (where === 'string' ? '"' : '0');
    this.#from = at;
    this.due = at + STEP_LENGTH;
  }

  end(): void {
    JSON.parse(this.#opening + this.text.slice(this.#from));
  }
}
