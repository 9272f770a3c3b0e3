import { InputError } from '../../config/input-error.ts';
import { printable } from '../../config/printable.ts';
import type { Settings } from '../../config/settings.ts';
import { EventSplitter, type IncomingEvent } from '../../core/answer/events.ts';
import { mediaOf } from '../../core/answer/media-type.ts';
import { Denial } from '../../core/denial.ts';
import type { Headers } from '../../core/headers.ts';
import { Json } from '../../core/json.ts';
import { decompressed } from '../../proxy/transport/decompress.ts';
import { Upstream } from '../../proxy/transport/upstream.ts';
import type { ResponseHead, UpstreamCall } from '../../proxy/transport/upstream-call.ts';

const UNBUDGETED = { hold() {} };

/** The upstream's answer to one HTTP request. A JSON body comes as one event; a body of another type as none. */
export interface Exchange extends ResponseHead {
  readonly events: AsyncIterable<IncomingEvent>;
}

/** The HTTP side of the operator's MCP client. Whatever goes wrong becomes an error that names the endpoint. */
export class UpstreamWire {
  readonly #settings: Settings;
  readonly #path: string;
  readonly #upstream: Upstream;

  constructor(settings: Settings, path: string) {
    this.#settings = settings;
    this.#path = path;
    this.#upstream = new Upstream(settings);
  }

  /** Sends one request, and drops what `read` leaves of the answer. `slice` is set last, as `serve` does. */
  async exchange<T>(
    { method, headers, slice, body }: { method: string; headers: Headers; slice: Headers; body?: string },
    read: (exchange: Exchange) => T | Promise<T>,
  ): Promise<T> {
    const call = this.#upstream.send({
      method,
      path: this.#path,
      headers: {
        accept: 'application/json, text/event-stream',
        ...(body === undefined ? {} : { 'content-type': 'application/json' }),
        ...headers,
        ...this.#settings.upstream.headers,
        ...slice,
      },
      body,
    });
    try {
      const head = await call.head();
      return await read({ ...head, events: this.#events(call, head) });
    } catch (error) {
      throw error instanceof Denial ? this.failure(error.detail.reason ?? error.cause) : error;
    } finally {
      call.abort(new Error('the rest of the answer is not needed'));
    }
  }

  /** Reads a message without changing how its values are spelt. */
  parse(bytes: Buffer): Json {
    const text = new TextDecoder().decode(bytes).trim();
    try {
      JSON.parse(text);
    } catch {
      throw this.failure('it sent a message that is not valid JSON');
    }
    return Json.ofChecked(text);
  }

  failure(reason: string): InputError {
    return new InputError(printable(`the MCP server at ${this.#settings.upstream.url}${this.#path}: ${reason}`));
  }

  close(): Promise<void> {
    return this.#upstream.close();
  }

  async *#events(call: UpstreamCall, { headers }: ResponseHead): AsyncIterable<IncomingEvent> {
    const { responseBytes } = this.#settings.limits;
    const body = decompressed(call, headers['content-encoding']);
    const media = mediaOf(headers['content-type']);
    if (media === 'events') {
      const splitter = new EventSplitter(responseBytes, UNBUDGETED);
      for await (const chunk of body) yield* splitter.feed(chunk);
    } else if (media === 'json') {
      const chunks: Buffer[] = [];
      let size = 0;
      for await (const chunk of body) {
        size += chunk.length;
        if (size > responseBytes) throw this.failure(`its answer is past "limits.response_bytes" (${responseBytes})`);
        chunks.push(chunk);
      }
      yield { data: chunks };
    }
  }
}
