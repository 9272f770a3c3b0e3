import type { Answer, AnswerHead } from '../../../core/answer/judge.ts';
import { UpstreamFailure } from '../../../core/denial.ts';
import { type Headers, JSON_TYPE } from '../../../core/headers.ts';
import type { Lease } from '../../budget.ts';
import type { Sending } from '../../parts.ts';

/** The process's output is left unread while this much of one stream waits for its caller. */
const HIGH_WATER_BYTES = 256 * 1024;
const SMALL_BYTES = 16 * 1024;
const [DATA, END_OF_EVENT] = [Buffer.from('data: '), Buffer.from('\n\n')];

/** One answer, in the form that an MCP server would give it over HTTP: a JSON body, or an event stream. */
export class Reply implements Sending, AsyncIterableIterator<Buffer> {
  wasSent = false;
  /** Called if the answer is given up before its end. */
  onAbort: ((timedOut: boolean) => void) | undefined;
  readonly #queue: Buffer[] = [];
  #queuedBytes = 0;
  #head: AnswerHead | undefined;
  #ended = false;
  #failure: { readonly reason: unknown } | undefined;
  #wakeReader: (() => void) | undefined;
  #wakeWriter: (() => void) | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(
    timeoutMs: number,
    private readonly lease: Lease,
  ) {
    const timedOut = () => this.abort(new UpstreamFailure(504, `no complete answer within ${timeoutMs} ms`), true);
    this.#timer = setTimeout(timedOut, timeoutMs);
  }

  get status(): number | undefined {
    return this.#head?.status;
  }

  get isOver(): boolean {
    return this.#ended || this.#failure !== undefined;
  }

  /** Ends the answer with this message: as its whole body, or as its last event if a stream has begun. */
  finish(status: number, message: readonly Buffer[] = [], headers: Headers = {}): void {
    if (message.length > 0 && this.#head) this.#push([DATA, ...message, END_OF_EVENT]);
    else if (message.length > 0) this.#push(message);
    this.#head ??= { status, headers: message.length > 0 ? { ...headers, 'content-type': JSON_TYPE } : headers };
    this.#ended = !this.#failure;
    this.neverTimeOut();
    this.#wakeReader?.();
    this.#wakeWriter?.();
  }

  beginStream(): void {
    this.#head ??= { status: 200, headers: { 'content-type': 'text/event-stream' } };
    this.#wakeReader?.();
  }

  /** `message` holds no line end. Pending while the caller is slow to read. */
  event(message: readonly Buffer[]): Promise<void> | undefined {
    this.beginStream();
    this.#push([DATA, ...message, END_OF_EVENT]);
    if (this.isOver || this.#queuedBytes < HIGH_WATER_BYTES) return undefined;
    return new Promise((resolve) => {
      this.#wakeWriter = resolve;
    });
  }

  async answer(): Promise<Answer> {
    while (!this.#head) await this.#change();
    return { ...this.#head, body: this };
  }

  async next(): Promise<IteratorResult<Buffer, undefined>> {
    while (this.#queue.length === 0) {
      if (this.#ended) return { done: true, value: undefined };
      await this.#change();
    }
    const value = this.#queue.shift() as Buffer;
    this.#hold(this.#queuedBytes - value.length);
    return { done: false, value };
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  extend(): void {
    this.#timer?.refresh();
  }

  neverTimeOut(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
  }

  abort(reason: unknown, timedOut = false): void {
    if (this.#failure || (this.#ended && this.#queue.length === 0)) return;
    const wasEnded = this.#ended;
    this.#failure = { reason };
    this.#ended = false;
    this.#queue.length = 0;
    this.#hold(0);
    this.neverTimeOut();
    this.#wakeReader?.();
    if (!wasEnded) this.onAbort?.(timedOut);
  }

  #push(chunks: readonly Buffer[]): void {
    if (this.isOver) return;
    const bytes = chunks.reduce((sum, { length }) => sum + length, 0);
    try {
      this.#hold(this.#queuedBytes + bytes);
      if (bytes <= SMALL_BYTES) this.#queue.push(Buffer.concat(chunks));
      else for (const chunk of chunks) if (chunk.length > 0) this.#queue.push(chunk);
      this.#wakeReader?.();
    } catch (rejection) {
      this.abort(rejection);
    }
  }

  #hold(bytes: number): void {
    this.lease.hold(bytes);
    this.#queuedBytes = bytes;
    if (bytes < HIGH_WATER_BYTES) this.#wakeWriter?.();
  }

  #change(): Promise<void> {
    if (this.#failure) return Promise.reject(this.#failure.reason);
    return new Promise((resolve) => {
      this.#wakeReader = resolve;
    });
  }
}
