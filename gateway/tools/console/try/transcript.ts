import type { Inspected } from '../../../core/answer/inspected.ts';
import type { Denial } from '../../../core/denial.ts';
import type { Headers } from '../../../core/headers.ts';
import type { OutgoingEvent, Outlet } from '../../../proxy/outlet.ts';
import type { CallResult, Sent } from '../api.ts';

const SHOWN_BYTES = 256 * 1024;
/** How long an answer that comes in parts is listened to. It may never end. */
const LISTEN_MS = 3000;

/** What one call sent and got back. Like every outlet, it takes only inspected bytes. */
export class Transcript implements Outlet {
  state: Outlet['state'] = 'waiting';
  sent: Sent | undefined;
  shadowed: Denial | undefined;
  /** The answer was not JSON, so the check could not read it. */
  opaque = false;
  readonly #enough = new AbortController();
  readonly #chunks: Buffer[] = [];
  #timer: NodeJS.Timeout | undefined;
  #status = 0;
  #bytes = 0;

  /** Fires when the rest of an answer is not needed. */
  get enough(): AbortSignal {
    return this.#enough.signal;
  }

  get shown(): CallResult['answer'] {
    const text = Buffer.concat(this.#chunks).toString('utf8', 0, SHOWN_BYTES);
    return { status: this.#status, text, bytes: this.#bytes, cut: this.enough.aborted };
  }

  answer(status: number, _headers: Headers, body: Inspected): void {
    this.#status = status;
    this.write(body);
    this.end();
  }

  open(kind: 'events' | 'bytes', status: number): void {
    this.state = kind;
    this.#status = status;
    this.#timer = setTimeout(() => this.#enough.abort(), LISTEN_MS);
  }

  event({ data }: OutgoingEvent): void {
    if (!data?.length) return;
    this.write(data);
    this.#chunks.push(Buffer.from('\n'));
  }

  write(bytes: Inspected): void {
    this.shadowed ??= bytes.shadowed;
    this.opaque ||= bytes.length > 0 && !bytes.isJson;
    for (const chunk of bytes.chunks) {
      if (this.#bytes < SHOWN_BYTES) this.#chunks.push(chunk);
      this.#bytes += chunk.length;
    }
    if (this.#bytes > SHOWN_BYTES) this.#enough.abort();
  }

  drained(): undefined {}

  end(): void {
    this.state = 'done';
    clearTimeout(this.#timer);
  }

  cut(): void {
    this.end();
  }
}
