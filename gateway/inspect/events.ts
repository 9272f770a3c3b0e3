import { createParser } from 'eventsource-parser';
import { Denial } from '../rules/denial.ts';
import type { Lease } from './budget.ts';

/** What the parser spends on keeping one line, beyond its text. */
const LINE_BYTES = 64;

/** An event as the upstream sent it, not yet checked. A `retry:` field comes by itself, with no data. */
export interface IncomingEvent {
  readonly id?: string | undefined;
  readonly name?: string | undefined;
  readonly retry?: number;
  readonly data?: Buffer;
}

/**
 * Splits a stream into events. Comments and an unfinished last event are never given. The bytes go through the
 * parser as Latin-1, which keeps them as they are for the check to validate.
 */
export class EventSplitter {
  readonly #ready: IncomingEvent[] = [];
  readonly #maxBytes: number;
  readonly #lease: Lease;
  readonly #parser;
  /** What the parser may be keeping: everything since the last blank line, comments too, as its slices pin them. */
  #unfinishedBytes = 0;
  #lastCharacter = '\n';

  constructor(maxBytes: number, lease: Lease) {
    this.#maxBytes = maxBytes;
    this.#lease = lease;
    this.#parser = createParser({
      maxBufferSize: maxBytes + 'data: '.length,
      onEvent: ({ id, event, data }) => {
        if (data.length > maxBytes) throw this.#tooLarge();
        this.#ready.push({ id, name: event, data: Buffer.from(data, 'latin1') });
      },
      onRetry: (retry) => this.#ready.push({ retry }),
      onError: ({ type }) => {
        if (type === 'max-buffer-size-exceeded') throw this.#tooLarge();
      },
    });
  }

  /** The events that this chunk completes. They stay charged to the lease until {@link released}. */
  feed(chunk: Buffer): IncomingEvent[] {
    this.#lease.hold(this.#unfinishedBytes + chunk.length);
    const text = chunk.toString('latin1');
    const start = afterLastBlankLine(this.#lastCharacter, text);
    if (start > 0) this.#unfinishedBytes = 0;
    this.#unfinishedBytes += text.length - start + LINE_BYTES * countLines(text, start);
    this.#lastCharacter = text.at(-1) ?? this.#lastCharacter;
    this.#parser.feed(text);
    return this.#ready.splice(0);
  }

  /** Says that the events given so far have left. */
  released(): void {
    this.#lease.hold(this.#unfinishedBytes);
  }

  /** The parser holds back a last carriage return, in case a line feed follows. */
  end(): IncomingEvent[] {
    return this.#lastCharacter === '\r' ? this.feed(Buffer.from('\n')) : [];
  }

  #tooLarge(): Denial {
    return new Denial('response-too-large', { reason: `an event is larger than ${this.#maxBytes} bytes` });
  }
}

/** Where the unfinished event in `text` starts. Zero if it began earlier, or the text is all of it. */
function afterLastBlankLine(before: string, text: string): number {
  // Only line ends are visited, since most of a large event is one line.
  let start = 0;
  for (const end of ['\n', '\r']) {
    for (let at = text.indexOf(end); at !== -1; at = text.indexOf(end, at + 1)) {
      const previous = text[at - 1] ?? before;
      if (previous === '\n' || previous === end) start = Math.max(start, at + (text.startsWith('\r\n', at) ? 2 : 1));
    }
  }
  return start;
}

function countLines(text: string, start: number): number {
  let lines = 0;
  for (const end of ['\n', '\r']) {
    for (let at = text.indexOf(end, start); at !== -1; at = text.indexOf(end, at + 1)) lines += 1;
  }
  return lines;
}
