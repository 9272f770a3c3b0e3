import { getManyValues, none } from 'stream-chain/core';
import { jsonParser, type Token, type TokenSource } from 'stream-json/core/parser.js';
import { Denial } from '../denial.ts';
import { nameIn } from '../policy/like.ts';
import { MAX_EMBEDDING, MAX_NAME_LENGTH, type WalkOptions, watchesAnything } from './options.ts';
import type { Position, Watch } from './position.ts';
import { ValidPrefix } from './valid-prefix.ts';

export const ENDS_EARLY = 'The JSON is cut off or malformed at its end.';

/** The parser is told of the end by `none`, which its own type leaves out. */
type Parse = (input: string | typeof none) => ReturnType<TokenSource>;

/** The key, string or number being read. A string is `undecided` until its first character that is not blank. */
type Reading = 'nothing' | 'key' | 'name' | 'number' | 'undecided' | 'embedded';

const NOT_BLANK = /[^ \t\r\n\ufeff]/;

/** Marks a name whose end is missing. No legal name has it, so only `*` covers the result. */
const CUT_OFF = '…';

/** Reads one level of text: the message itself, or the JSON embedded in one string of the level above. */
export class Reader {
  readonly #startDepth: number;
  readonly #parse: Parse;
  readonly #prefix: ValidPrefix | undefined;
  #reading: Reading = 'nothing';
  /** The key or name so far, or what the embedded reader has yet to be given. */
  #text = '';
  #embedded: Reader | undefined;

  constructor(
    private readonly options: WalkOptions,
    private readonly position: Position,
    private readonly level: number,
  ) {
    this.#startDepth = position.depth;
    this.#prefix = level > 0 ? new ValidPrefix() : undefined;
    const jsonStreaming = level > 0 || options.lines === true;
    this.#parse = jsonParser({ packValues: false, jsonStreaming, maxDepth: Number.POSITIVE_INFINITY }) as Parse;
  }

  write(text: string): Denial | undefined {
    return this.#feed(this.#prefix ? this.#prefix.take(text) : text) ?? this.#feedEmbedded();
  }

  end(): Denial | undefined {
    if (this.level === 0) return this.#feed(none);
    // Embedded text may stop anywhere, so whatever is still open is judged as it stands.
    if (this.#reading === 'key' || this.#reading === 'name') this.#text += CUT_OFF;
    const denial = this.#finish();
    this.position.leaveTo(this.#startDepth);
    return denial;
  }

  #feed(input: string | typeof none): Denial | undefined {
    let tokens: ReturnType<Parse>;
    try {
      tokens = this.#parse(input);
    } catch {
      const reason = input === none ? ENDS_EARLY : 'The JSON is malformed.';
      return new Denial('response-unreadable', { reason });
    }
    if (tokens === none) return undefined;
    for (const token of getManyValues(tokens)) {
      const denial = this.#take(token);
      if (denial) return denial;
    }
    return undefined;
  }

  #take(token: Token): Denial | undefined {
    const position = this.position;
    switch (token.name) {
      case 'stringChunk':
      case 'numberChunk':
        return this.#append(token.value);
      case 'endKey':
      case 'endString':
      case 'endNumber':
        return this.#finish();
      case 'startKey':
        this.#reading = 'key';
        return undefined;
      case 'startString':
        this.#startValue();
        this.#reading = position.watch?.values ? 'name' : 'undecided';
        return undefined;
      case 'startNumber':
        this.#startValue();
        this.#reading = position.watch?.values ? 'number' : 'nothing';
        return undefined;
      case 'startObject':
      case 'startArray':
        this.#startValue();
        return position.enter(token.name === 'startObject' ? 'object' : 'array');
      case 'endObject':
      case 'endArray':
        position.leaveTo(position.depth - 1);
        return undefined;
      default:
        this.#startValue();
        return undefined;
    }
  }

  #startValue(): void {
    // An embedded document stands where its string stands, and that has been counted.
    if (this.position.depth > this.#startDepth) this.position.startValue();
  }

  #append(text: string): Denial | undefined {
    if (this.#reading === 'undecided') return this.#decide(text);
    if (this.#reading === 'nothing') return undefined;
    if (this.#reading === 'embedded' || this.#text.length <= MAX_NAME_LENGTH) this.#text += text;
    return undefined;
  }

  #decide(text: string): Denial | undefined {
    const first = text.search(NOT_BLANK);
    if (first === -1) return undefined;
    if (
      (text[first] !== '{' && text[first] !== '[') ||
      !watchesAnything(this.options.rules) ||
      this.position.isUnread
    ) {
      this.#reading = 'nothing';
      return undefined;
    }
    if (this.level >= MAX_EMBEDDING) {
      const reason = `JSON is embedded in JSON more than ${MAX_EMBEDDING} times over.`;
      return new Denial('response-too-large', { reason });
    }
    this.#reading = 'embedded';
    this.#embedded = new Reader(this.options, this.position, this.level + 1);
    this.#text = text.slice(first);
    return undefined;
  }

  #feedEmbedded(): Denial | undefined {
    return this.#embedded?.write(this.#takeText());
  }

  #finish(): Denial | undefined {
    const reading = this.#reading;
    this.#reading = 'nothing';
    if (reading === 'embedded') {
      const denial = this.#feedEmbedded() ?? this.#embedded?.end();
      this.#embedded = undefined;
      return denial;
    }
    const text = this.#takeText();
    if (reading === 'name' || reading === 'number') return this.#judgeValue(text, this.position.watch);
    if (reading !== 'key') return undefined;
    this.position.startMember(text);
    const watch = this.position.containerWatch;
    return watch?.members ? this.#judge(text, watch) : undefined;
  }

  #takeText(): string {
    const text = this.#text;
    this.#text = '';
    return text;
  }

  #judgeValue(text: string, watch: Watch | undefined): Denial | undefined {
    const { covers = () => true, onUnlike = (denial) => denial, side } = this.options;
    // In an answer "" names nothing. As an argument, a server may take it for its own folder.
    if (!watch?.likes || text.length > MAX_NAME_LENGTH || (text === '' && side === 'response'))
      return this.#judge(text, watch);
    const names = watch.likes.flatMap((like) => nameIn(text, like, covers) ?? []);
    if (names.length > 0)
      return names.reduce<Denial | undefined>((denial, name) => denial ?? this.#judge(name, watch), undefined);
    const expected = watch.likes.join(' or ');
    return onUnlike(new Denial('value-not-like', { ...this.position.place(watch), expected, got: text }));
  }

  #judge(name: string, watch: Watch | undefined): Denial | undefined {
    if (name === '' || !watch) return undefined;
    const where = () => this.position.place(watch);
    if (name.length <= MAX_NAME_LENGTH) return this.options.onName(name, where);
    const reason = `A name is longer than ${MAX_NAME_LENGTH} characters.`;
    return new Denial('response-too-large', { ...where(), reason });
  }
}
