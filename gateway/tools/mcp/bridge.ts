import type { Writable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Headers } from '../../core/headers.ts';
import { Json } from '../../core/json.ts';
import type { McpEndpoint } from '../../core/mcp/endpoint.ts';
import { idKey, PROTOCOL_VERSION } from '../../core/mcp/message.ts';
import { mirroredHeaders } from '../../core/mcp/mirrored-headers.ts';
import type { Rulebook } from '../../core/policy/rulebook.ts';
import { Rejection } from '../../core/rejection.ts';
import { JSON_TYPE } from '../../proxy/body-text.ts';
import { errorResponse } from '../../proxy/denial/answer.ts';
import type { Stages } from '../../proxy/stages.ts';
import { type Identity, Visit } from '../../proxy/visit.ts';
import { StdioOutlet } from './stdio-outlet.ts';

/** JSON-RPC's id for the answer to a line that could not be read. */
const NO_ID = Json.of(null);
const INITIALIZED = Buffer.from('{"jsonrpc":"2.0","method":"notifications/initialized"}');

export interface BridgeParts {
  readonly stages: Stages;
  readonly rulebook: Rulebook;
  readonly endpoint: McpEndpoint;
  readonly identity: Identity;
  readonly output: Writable;
}

/** Plays the Streamable HTTP client for one that speaks stdio. Each message takes the way that it takes in `serve`. */
export class Bridge {
  readonly #parts: BridgeParts;
  /** The session and the revision, once they are agreed. */
  readonly #agreed: Headers = {};
  /** The client's `initialize`, to start a session with again. */
  #handshake: Buffer | undefined;
  readonly #inputSchemas = new Map<string | undefined, Json | undefined>();
  /** Requests that await their response, by id. */
  readonly #calls = new Map<string, AbortController>();
  #restarting: Promise<void> | undefined;
  readonly #running = new Set<Promise<void>>();
  readonly #closing = new AbortController();

  constructor(parts: BridgeParts) {
    this.#parts = parts;
  }

  /** Resolves when the next line may be given: calls run side by side, but a handshake keeps its order. */
  async take(line: Buffer): Promise<void> {
    const json = Json.parse(line.toString(), this.#parts.rulebook.maxDepth);
    if ('problem' in json || !json.isObject) return void (await this.#exchange('POST', {}, NO_ID, line));
    const method = json.get('method')?.string;
    const id = method === undefined ? undefined : json.get('id');
    if (method === 'notifications/cancelled') {
      this.#calls.get(idKey(json.get('params', 'requestId') ?? NO_ID))?.abort();
      // With no handshake there is no session to tell: closing the request's stream is what cancels it.
      if (!this.#agreed['mcp-protocol-version']) return;
    }
    if (!id) {
      await this.#exchange('POST', this.#headersOf(json, method), undefined, line);
      if (method === 'notifications/initialized') this.#track(this.#listen());
    } else if (method === 'initialize') {
      for (const name of Object.keys(this.#agreed)) delete this.#agreed[name];
      this.#handshake = line;
      await this.#request(json, method, id, line);
    } else {
      this.#track(this.#request(json, method, id, line));
    }
  }

  /** Lets the calls finish, ends the standing streams, and ends the session. */
  async close(): Promise<void> {
    this.#closing.abort();
    await Promise.all(this.#running);
    if (this.#agreed['mcp-session-id']) await this.#exchange('DELETE', {}, undefined);
  }

  async #request(json: Json, method: string | undefined, id: Json, line: Buffer): Promise<void> {
    const cancelled = new AbortController();
    this.#calls.set(idKey(id), cancelled);
    const signal =
      method === 'subscriptions/listen' ? AbortSignal.any([cancelled.signal, this.#closing.signal]) : cancelled.signal;
    await this.#restarting;
    const first = await this.#exchange('POST', this.#headersOf(json, method), id, line, signal);
    if (method === 'initialize' && first.session) this.#agreed['mcp-session-id'] = first.session;
    if (first.status === 404 && this.#agreed['mcp-session-id']) this.#restarting = this.#restart();

    let { response, lastEventId, retryMs } = first;
    while (!response && lastEventId && (await waited(retryMs, signal))) {
      const rest = await this.#exchange('GET', { 'last-event-id': lastEventId }, id, undefined, signal);
      response = rest.response;
      lastEventId = rest.lastEventId ?? lastEventId;
    }
    this.#calls.delete(idKey(id));
    if (response) this.#learn(method, response);
    else if (!signal.aborted) this.#parts.output.write(`${errorResponse(id, 'The server sent no response.')}\n`);
  }

  /** The server has forgotten the session. A stdio client cannot know that it had one, so a new one is made for it. */
  async #restart(): Promise<void> {
    delete this.#agreed['mcp-session-id'];
    const { session } = await this.#exchange('POST', {}, undefined, this.#handshake);
    if (!session) return;
    this.#agreed['mcp-session-id'] = session;
    await this.#exchange('POST', {}, undefined, INITIALIZED);
    this.#track(this.#listen());
  }

  /** Keeps the stream open on which the server speaks unasked, for as long as the server offers one. */
  async #listen(): Promise<void> {
    const { signal } = this.#closing;
    const from: Headers = {};
    for (;;) {
      const { status, lastEventId, retryMs } = await this.#exchange('GET', from, undefined, undefined, signal);
      if (lastEventId) from['last-event-id'] = lastEventId;
      if (status !== 200 || !(await waited(retryMs, signal))) return;
    }
  }

  async #exchange(method: string, own: Headers, id?: Json, body: Buffer = Buffer.alloc(0), signal?: AbortSignal) {
    const { stages, rulebook, endpoint, identity, output } = this.#parts;
    const headers = { accept: `${JSON_TYPE}, text/event-stream`, 'content-type': JSON_TYPE, ...this.#agreed, ...own };
    const outlet = new StdioOutlet(output, id);
    const visit = new Visit(stages, rulebook, headers, outlet, true);
    const stop = () => visit.stop();
    visit.identity = identity;
    signal?.addEventListener('abort', stop);
    if (signal?.aborted) stop();
    await visit.run(async () => {
      const limit = stages.settings.limits.requestBytes;
      if (body.length > limit) throw new Rejection(413, `The message is larger than ${limit} bytes.`);
      await endpoint.serve(visit, method, body);
    });
    signal?.removeEventListener('abort', stop);
    visit.stop();
    visit.release();
    return outlet;
  }

  /** A revision with no handshake names itself in each message, and has parts of the message mirrored. */
  #headersOf(json: Json, method: string | undefined): Headers {
    const params = json.get('params');
    const revision = params?.get('_meta', PROTOCOL_VERSION)?.string;
    if (!params || method === undefined || !revision || !/^[\w.-]+$/.test(revision)) return {};
    const schema = method === 'tools/call' ? this.#inputSchemas.get(params.get('name')?.string) : undefined;
    return { 'mcp-protocol-version': revision, ...mirroredHeaders(method, params, schema) };
  }

  #learn(method: string | undefined, response: Json): void {
    const revision = method === 'initialize' && response.get('result', 'protocolVersion')?.string;
    if (revision) this.#agreed['mcp-protocol-version'] = revision;
    if (method !== 'tools/list') return;
    for (const tool of response.get('result', 'tools')?.items ?? []) {
      this.#inputSchemas.set(tool.get('name')?.string, tool.get('inputSchema'));
    }
  }

  #track(work: Promise<void>): void {
    this.#running.add(work);
    void work.then(() => this.#running.delete(work));
  }
}

/** False if the wait was cut short. */
function waited(ms: number, signal: AbortSignal): Promise<boolean> {
  return sleep(ms, true, { signal }).catch(() => false);
}
