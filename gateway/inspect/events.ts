import { createParser } from 'eventsource-parser';
import { Denial } from '../rules/denial.ts';
import type { Lease } from './budget.ts';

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
  #heldBytes = 0;
  #endsInReturn = false;

  constructor(maxBytes: number, lease: Lease) {
    this.#maxBytes = maxBytes;
    this.#lease = lease;
    this.#parser = createParser({
      maxBufferSize: maxBytes + 'data: '.length,
      onEvent: ({ id, event, data }) => {
        if (data.length > maxBytes) throw this.#tooLarge();
        this.#heldBytes = 0;
        this.#ready.push({ id, name: event, data: Buffer.from(data, 'latin1') });
      },
      onRetry: (retry) => this.#ready.push({ retry }),
      onComment: (comment) => {
        this.#heldBytes -= comment.length;
      },
      onError: ({ type }) => {
        if (type === 'max-buffer-size-exceeded') throw this.#tooLarge();
      },
    });
  }

  /** The events that this chunk completes. They stay charged to the lease until the next call, or {@link released}. */
  feed(chunk: Buffer): IncomingEvent[] {
    this.#heldBytes += chunk.length;
    this.#lease.hold(this.#heldBytes);
    this.#endsInReturn = chunk.at(-1) === 0x0d;
    this.#parser.feed(chunk.toString('latin1'));
    return this.#ready.splice(0);
  }

  /** Says that the events given so far have left. */
  released(): void {
    this.#heldBytes = Math.max(0, this.#heldBytes);
    this.#lease.hold(this.#heldBytes);
  }

  /** The parser holds back a last carriage return, in case a line feed follows. */
  end(): IncomingEvent[] {
    return this.#endsInReturn ? this.feed(Buffer.from('\n')) : [];
  }

  #tooLarge(): Denial {
    return new Denial('response-too-large', { reason: `an event is larger than ${this.#maxBytes} bytes` });
  }
}
