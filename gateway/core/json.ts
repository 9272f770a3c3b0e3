const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const [SPACE, COMMA, COLON] = [0x20, 0x2c, 0x3a];
/** A square bracket is a brace without this bit. */
const BRACE_BIT = 0x20;
const [OPEN_BRACE, CLOSE_BRACE] = [0x7b, 0x7d];

/**
 * A value inside valid JSON text. It is read in place and on demand, so that what is not changed keeps its
 * spelling: `JSON.parse` and `JSON.stringify` would round large integers.
 */
export class Json {
  #members: Map<string, Json> | undefined;
  #repeatsKey = false;

  private constructor(readonly raw: string) {}

  /** Reads text that every parser would read alike: valid, with no repeated key, and at most `maxDepth` deep. */
  static parse(text: string, maxDepth: number): Json | { readonly problem: string } {
    try {
      const problem = structuralProblem(text, maxDepth);
      if (problem) return { problem };
      JSON.parse(text);
    } catch {
      return { problem: 'is not valid JSON' };
    }
    return new Json(text.trim());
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
    return Json.object(members);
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

/** Looks for the two faults that `JSON.parse` lets pass. The text need not be valid. */
function structuralProblem(text: string, maxDepth: number): string | undefined {
  const open: (Set<string> | undefined)[] = [];
  let lastString = '""';
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code === QUOTE) {
      lastString = text.slice(at, endOfString(text, at));
      at += lastString.length - 1;
    } else if ((code | BRACE_BIT) === OPEN_BRACE) {
      if (open.push(code === OPEN_BRACE ? new Set() : undefined) > maxDepth) return `nests deeper than ${maxDepth}`;
    } else if ((code | BRACE_BIT) === CLOSE_BRACE) {
      open.pop();
    } else if (code === COLON) {
      const keys = open.at(-1);
      const key = unquote(lastString);
      if (!keys) return 'is not valid JSON';
      if (keys.has(key)) return `repeats the key ${JSON.stringify(key.slice(0, 64))}`;
      keys.add(key);
    }
  }
  return undefined;
}
