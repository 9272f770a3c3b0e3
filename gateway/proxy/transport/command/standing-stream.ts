import type { Checked } from '../../../core/answer/checked.ts';
import type { Reply } from './reply.ts';

/** A client opens its GET just after the handshake, which is also when a server first speaks. */
const WAIT_MS = 2000;
const MAX_WAITING_BYTES = 64 * 1024;

/** A session's GET stream, for the messages that belong to no one call. */
export class StandingStream {
  #reply: Reply | undefined;
  #waiting: Checked[] = [];
  #timer: NodeJS.Timeout | undefined;

  constructor(private readonly undelivered: (message: Checked) => void) {}

  get isOpen(): boolean {
    return this.#reply?.isOver === false;
  }

  /** The newer of two streams stays: the older may be one whose connection was lost. */
  open(reply: Reply): void {
    this.#reply?.finish(200);
    this.#reply = reply;
    reply.beginStream();
    for (const message of this.#takeWaiting()) void reply.event(message.chunks);
  }

  send(message: Checked): Promise<void> | undefined {
    if (this.isOpen) return this.#reply?.event(message.chunks);
    const bytes = this.#waiting.reduce((sum, { length }) => sum + length, message.length);
    if (bytes > MAX_WAITING_BYTES) return void this.undelivered(message);
    this.#waiting.push(message);
    this.#timer ??= setTimeout(() => this.#takeWaiting().forEach(this.undelivered), WAIT_MS);
    return undefined;
  }

  close(): void {
    this.#takeWaiting();
    this.#reply?.finish(200);
  }

  #takeWaiting(): Checked[] {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    return this.#waiting.splice(0);
  }
}
