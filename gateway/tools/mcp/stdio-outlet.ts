import { once } from 'node:events';
import type { Writable } from 'node:stream';
import type { Inspected } from '../../core/answer/inspected.ts';
import type { Headers } from '../../core/headers.ts';
import { Json } from '../../core/json.ts';
import { errorResponse } from '../../proxy/denial/answer.ts';
import type { OutgoingEvent, Outlet } from '../../proxy/outlet.ts';

const DEFAULT_RETRY_MS = 1000;

/** Turns the answer to one exchange into lines of JSON-RPC, and keeps what an HTTP client would have kept. */
export class StdioOutlet implements Outlet {
  state: Outlet['state'] = 'waiting';
  status = 0;
  session: string | undefined;
  lastEventId: string | undefined;
  retryMs = DEFAULT_RETRY_MS;
  /** The response to the request, once it has been written. */
  response: Json | undefined;
  readonly #output: Writable;
  readonly #id: Json | undefined;

  /** `id` is that of the client's request, if one awaits its response. */
  constructor(output: Writable, id: Json | undefined) {
    this.#output = output;
    this.#id = id;
  }

  answer(status: number, headers: Headers, body: Inspected): void {
    this.open('bytes', status, headers);
    this.end();
    // A line has no status, so whatever refuses a request has to become its JSON-RPC error.
    if (this.#id) this.#print(asResponse(this.#id, status, textOf(body)));
  }

  open(kind: 'events' | 'bytes', status: number, headers: Headers): void {
    this.state = kind;
    this.status = status;
    this.session = headers['mcp-session-id'];
  }

  event({ id, retry, data }: OutgoingEvent): void {
    this.lastEventId = id ?? this.lastEventId;
    this.retryMs = retry ?? this.retryMs;
    if (data?.length) this.#print(Json.ofChecked(textOf(data)));
  }

  /** Bytes that are not JSON have no place on this transport. */
  write(): void {}

  drained(): Promise<void> | undefined {
    return this.#output.writableNeedDrain ? once(this.#output, 'drain').then(() => {}) : undefined;
  }

  end(): void {
    this.state = 'done';
  }

  cut(): void {
    this.end();
  }

  #print(message: Json): void {
    if (!message.get('method')) {
      if (!this.#id) return;
      this.response = message;
    }
    this.#output.write(`${message.raw.replace(/[\r\n]/g, ' ')}\n`);
  }
}

function textOf({ chunks }: Inspected): string {
  return Buffer.concat(chunks).toString().trim();
}

function asResponse(id: Json, status: number, body: string): Json {
  const json = Json.parse(body, Number.POSITIVE_INFINITY);
  if ('problem' in json) return Json.ofChecked(errorResponse(id, `The server answered ${status}, and no message.`));
  return json.get('jsonrpc') ? json.with(['id'], id) : Json.ofChecked(errorResponse(id, body, body));
}
