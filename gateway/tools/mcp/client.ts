import { createRequire } from 'node:module';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Settings } from '../../config/settings.ts';
import type { Headers } from '../../core/headers.ts';
import { Json } from '../../core/json.ts';
import { mirroredHeaders } from '../../core/mcp/mirrored-headers.ts';
import { type Exchange, UpstreamWire } from './wire.ts';

/** The last revision that starts with `initialize`, and the first that does not. */
const HANDSHAKE_REVISION = '2025-11-25';
const STATELESS_REVISION = '2026-07-28';
const METHOD_NOT_FOUND = -32601;
const DEFAULT_RETRY_MS = 1000;

const { version } = createRequire(import.meta.url)('../../../package.json') as { version: string };
const CLIENT_INFO = { name: 'rowfence', version };

/** Each list's method, and the key of its result that holds the entries. */
const LISTS = {
  'tools/list': 'tools',
  'prompts/list': 'prompts',
  'resources/list': 'resources',
  'resources/templates/list': 'resourceTemplates',
} as const;

/** Header names in lower case with their values, such as a permit's `headers`. */
export type SliceHeaders = Iterable<readonly [name: string, value: string]>;

/** The response to one request: a result or a JSON-RPC error. Nothing has checked it. */
export interface Reply {
  readonly status: number;
  /** The whole JSON-RPC message, as the upstream wrote it. */
  readonly bytes: Buffer;
  readonly json: Json;
}

/** How far one request has got. A server may end the stream early, and expects to be asked for the rest. */
interface Pending {
  readonly id: number;
  readonly slice: Headers;
  status?: number;
  reply?: Reply;
  lastEventId?: string;
  retryMs: number;
}

/**
 * Talks straight to the upstream, for the operator's commands. It authorizes and checks nothing. Every failure is
 * an `InputError`. A server may tie a session to the slice that opened it, so open one client for each slice.
 */
export class UpstreamClient {
  readonly #wire: UpstreamWire;
  readonly #slice: Headers;
  readonly #timeoutMs: number;
  readonly #inputSchemas = new Map<string | undefined, Json | undefined>();
  #revision: string | undefined;
  #session: string | undefined;
  #lastId = 0;

  private constructor(settings: Settings, mcpPath: string, slice: SliceHeaders) {
    this.#wire = new UpstreamWire(settings, mcpPath);
    this.#slice = Object.fromEntries(slice);
    this.#timeoutMs = settings.limits.upstreamTimeoutMs;
  }

  /** `slice` goes with every request that brings none of its own. */
  static async open(settings: Settings, mcpPath: string, slice: SliceHeaders): Promise<UpstreamClient> {
    const client = new UpstreamClient(settings, mcpPath, slice);
    try {
      await client.#negotiate();
    } catch (error) {
      await client.close();
      throw error;
    }
    return client;
  }

  /** Give `params` as a `Json` to keep the spelling of its values. */
  async request(method: string, params: Json | object = {}, slice?: SliceHeaders): Promise<Reply> {
    const pending = await this.#ask(method, params, slice ? Object.fromEntries(slice) : this.#slice);
    if (!pending.reply) throw this.#wire.failure(refusal(method, pending));
    return pending.reply;
  }

  /** The entries of every page. A list that the server does not have is empty. */
  async list(method: keyof typeof LISTS, slice?: SliceHeaders): Promise<Json[]> {
    const headers = slice && [...slice];
    const pages: Json[][] = [];
    const cursors = new Set<string>();
    let cursor: string | undefined;
    do {
      const reply = await this.request(method, { cursor }, headers);
      if (cursor === undefined && reply.json.get('error', 'code')?.raw === String(METHOD_NOT_FOUND)) return [];
      const page = reply.json.get('result', LISTS[method]);
      if (!page?.isArray) throw this.#wire.failure(refusal(method, { status: reply.status, reply }));
      pages.push(page.items);
      cursor = reply.json.get('result', 'nextCursor')?.string || undefined;
      if (cursor && cursors.has(cursor)) throw this.#wire.failure(`the pages of ${method} go round in a circle`);
      if (cursor) cursors.add(cursor);
    } while (cursor);
    const entries = pages.flat();
    if (method === 'tools/list') {
      for (const tool of entries) this.#inputSchemas.set(tool.get('name')?.string, tool.get('inputSchema'));
    }
    return entries;
  }

  /** Ends the session, if there is one. It never fails: a server that has gone has no session left. */
  async close(): Promise<void> {
    if (this.#session !== undefined) {
      const request = { method: 'DELETE', headers: this.#headers(), slice: this.#slice };
      this.#session = undefined;
      await this.#wire.exchange(request, () => {}).catch(() => {});
    }
    await this.#wire.close();
  }

  async #negotiate(): Promise<void> {
    const offer = { protocolVersion: HANDSHAKE_REVISION, capabilities: {}, clientInfo: CLIENT_INFO };
    const handshake = await this.#ask('initialize', offer, this.#slice);
    this.#revision = handshake.reply?.json.get('result', 'protocolVersion')?.string;
    if (this.#revision !== undefined) return this.#tell({ method: 'notifications/initialized' }, this.#slice);

    this.#revision = STATELESS_REVISION;
    const discovery = await this.#ask('server/discover', {}, this.#slice);
    if (!discovery.reply?.json.get('result')) throw this.#wire.failure(refusal('initialize', handshake));
  }

  async #ask(method: string, given: Json | object, slice: Headers): Promise<Pending> {
    let params = given instanceof Json ? given : Json.of(given);
    const headers = this.#headers();
    if (this.#revision === STATELESS_REVISION) {
      const isCall = method === 'tools/call';
      if (isCall && this.#inputSchemas.size === 0) await this.list('tools/list', Object.entries(slice));
      const schema = isCall ? this.#inputSchemas.get(params.get('name')?.string) : undefined;
      Object.assign(headers, mirroredHeaders(method, params, schema));
      const meta = { protocolVersion: this.#revision, clientInfo: CLIENT_INFO, clientCapabilities: {} };
      for (const [key, value] of Object.entries(meta)) {
        params = params.with(['_meta', `io.modelcontextprotocol/${key}`], Json.of(value));
      }
    }
    const pending: Pending = { id: ++this.#lastId, slice, retryMs: DEFAULT_RETRY_MS };
    const body = Json.of({ jsonrpc: '2.0', id: pending.id, method }).with(['params'], params).raw;
    const deadline = Date.now() + this.#timeoutMs;
    const read = (exchange: Exchange) => this.#read(exchange, pending);
    await this.#wire.exchange({ method: 'POST', headers, slice, body }, read);
    while (!pending.reply && pending.lastEventId && pending.status === 200 && Date.now() + pending.retryMs < deadline) {
      await sleep(pending.retryMs);
      const resuming = { ...this.#headers(), 'last-event-id': pending.lastEventId };
      await this.#wire.exchange({ method: 'GET', headers: resuming, slice }, read);
    }
    return pending;
  }

  async #read({ status, headers, events }: Exchange, pending: Pending): Promise<void> {
    pending.status = status;
    this.#session ??= headers['mcp-session-id']?.toString();
    for await (const { id: eventId, retry, data } of events) {
      pending.lastEventId = eventId ?? pending.lastEventId;
      pending.retryMs = retry ?? pending.retryMs;
      if (!data?.length) continue;
      const bytes = Buffer.concat(data);
      const json = this.#wire.parse(bytes);
      const [id, method] = [json.get('id'), json.get('method')];
      if (method && id) await this.#tell(answerToServer(id, method), pending.slice);
      // A server that could not read the request cannot repeat its id.
      const isOurs = id?.scalar === String(pending.id) || (id?.scalar === undefined && json.get('error', 'code'));
      if (method || !isOurs) continue;
      pending.reply = { status, bytes, json };
      return;
    }
  }

  /** Sends a message that has no response. */
  #tell(message: Json | object, slice: Headers): Promise<void> {
    const body = (message instanceof Json ? message : Json.of(message)).with(['jsonrpc'], Json.of('2.0')).raw;
    return this.#wire.exchange({ method: 'POST', headers: this.#headers(), slice, body }, () => {});
  }

  #headers(): Headers {
    return {
      ...(this.#revision === undefined ? {} : { 'mcp-protocol-version': this.#revision }),
      ...(this.#session === undefined ? {} : { 'mcp-session-id': this.#session }),
    };
  }
}

/** The client declares no capabilities, so all that it answers is a ping. */
function answerToServer(id: Json, method: Json): Json {
  const error = { code: METHOD_NOT_FOUND, message: 'This client answers no requests.' };
  return Json.of(method.string === 'ping' ? { result: {} } : { error }).with(['id'], id);
}

function refusal(method: string, { status, reply }: Pick<Pending, 'status' | 'reply'>): string {
  const message = reply?.json.get('error', 'message')?.string?.slice(0, 300);
  const what = `it answered ${method} with status ${status} and ${message ? `the error "${message}"` : 'no result'}.`;
  if (status === 401 || status === 403) return `${what} Check "upstream.headers".`;
  if (method !== 'initialize') return what;
  return `${what} Check "upstream.url" and the MCP path, and that the server speaks Streamable HTTP.`;
}
