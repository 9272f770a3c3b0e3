import { LRUCache } from 'lru-cache';
import type { Settings } from '../../config/settings.ts';
import type { Seals } from '../../identity/seals.ts';
import { JSON_TYPE } from '../../proxy/body-text.ts';
import type { Dialect } from '../../proxy/dialect.ts';
import { answerTo, forward } from '../../proxy/forward.ts';
import { release } from '../../proxy/release.ts';
import type { Visit } from '../../proxy/visit.ts';
import { Inspected } from '../answer/inspected.ts';
import { mediaOf } from '../answer/media-type.ts';
import { Denial } from '../denial.ts';
import type { Headers } from '../headers.ts';
import type { Json } from '../json.ts';
import { Rejection } from '../rejection.ts';
import { NO_CALL, type Permit } from '../request/authorize.ts';
import { McpDialect } from './dialect.ts';
import { Handles, type Pending, purposeOf } from './handles.ts';
import { encodeHeaderValue } from './header-value.ts';
import { InFlight } from './in-flight.ts';
import { LISTS } from './lists.ts';
import { type ClientMessage, PROTOCOL_VERSION, readMessage } from './message.ts';
import { type Decision, decide, readmit } from './methods.ts';
import { mirroredName } from './mirrored-headers.ts';
import { admitSideInput } from './side-input.ts';

const RECENT_TASK_CHARACTERS = 8 * 1024 * 1024;
const NOTHING_PENDING: Pending = { id: undefined, method: '', claim: NO_CALL, about: '' };

/** A request that may go upstream. */
interface Outgoing extends Pick<Decision, 'principal' | 'permit'> {
  readonly httpMethod: string;
  readonly headers: Headers;
  readonly body?: string;
  readonly pending: Pending;
  readonly stream: Dialect['stream'];
}

/** The front end for MCP over Streamable HTTP. */
export class McpEndpoint {
  readonly #seals: Seals;
  readonly #inFlight: InFlight;
  readonly #recentTasks = new LRUCache<string, string>({
    maxSize: RECENT_TASK_CHARACTERS,
    sizeCalculation: (sealed, key) => sealed.length + key.length,
  });

  constructor({ limits }: Settings, seals: Seals) {
    this.#seals = seals;
    this.#inFlight = new InFlight(limits.upstreamTimeoutMs);
  }

  async serve(visit: Visit, httpMethod: string, body: Buffer): Promise<void> {
    if (httpMethod === 'POST') return this.#post(visit, body);
    visit.tool = `${httpMethod} ${visit.rulebook.policy.mcpPath}`;
    if (httpMethod !== 'GET' && httpMethod !== 'DELETE') throw new Denial('undeclared');
    if (body.length > 0) throw new Rejection(400, `A ${httpMethod} request takes no body.`);
    visit.ruleName = visit.tool;

    const handles = new Handles(this.#seals, this.#recentTasks, visit);
    const headers = requestHeaders(visit, handles);
    const lastEvent = httpMethod === 'GET' && visit.header('last-event-id');
    const { eventId, pending = NOTHING_PENDING } = lastEvent ? handles.openEvent(lastEvent) : {};
    if (pending.id && handles.session && this.#inFlight.wasReused(handles.session, pending.id, purposeOf(pending))) {
      throw new Denial('bad-seal', { reason: "the event's request id has since been used for another request" });
    }
    if (eventId !== undefined) headers['last-event-id'] = eventId;
    const stream = httpMethod === 'DELETE' ? 'call' : pending.id && !isListen(pending) ? 'resumed' : 'listener';
    const admitted = await readmit(visit, pending.claim);
    await this.#exchange(visit, handles, { ...admitted, httpMethod, headers, pending, stream });
  }

  async #post(visit: Visit, body: Buffer): Promise<void> {
    const message = readMessage(visit, body);
    const { id, method = '' } = message;
    const handles = new Handles(this.#seals, this.#recentTasks, visit);
    const decision = await decide(visit, message, handles);
    const { principal, permit, about = '' } = decision;
    const list = LISTS.get(method);
    if (id && list?.isEmpty(visit.rulebook.policy)) return answerEmpty(visit, message.json, id, list.key);

    const json = withUpstreamIds(admitSideInput(visit, decision, handles), message, handles);
    const headers = requestHeaders(visit, handles);
    headers['content-type'] = JSON_TYPE;
    if (headers['mcp-method'] ?? headers['mcp-name']) mirrorChanges(headers, method, json, permit);
    const pending = { id, method, claim: permit, about };
    const stream = isListen(pending) ? 'listener' : 'call';
    const outgoing = { principal, permit, httpMethod: 'POST', headers, body: json.raw, pending, stream } as const;
    const exchange = () => this.#exchange(visit, handles, outgoing);
    await (id && handles.session
      ? this.#inFlight.holding(handles.session, id, purposeOf(pending), exchange)
      : exchange());
  }

  async #exchange(visit: Visit, handles: Handles, outgoing: Outgoing): Promise<void> {
    const { httpMethod: method, headers, body, pending, stream } = outgoing;
    const { session } = handles;
    const answered = () => {
      if (session && pending.id) this.#inFlight.answered(session, pending.id);
    };
    const call = forward(visit, outgoing.permit, { method, path: visit.rulebook.policy.mcpPath, headers, body });
    const answer = await answerTo(call).catch((failure: unknown) => {
      if (!call.mayBeRunning && method === 'POST') answered();
      throw failure;
    });
    const isStream = answer.status === 200 && mediaOf(answer.headers['content-type']) === 'events';
    if (!isStream && method === 'POST') answered();
    // A GET has no id of its own, but the stream that it takes up does.
    if (isStream && stream === 'resumed') visit.pendingId = pending.id;

    const given = answer.headers['mcp-session-id'];
    const own: Headers = typeof given === 'string' ? { 'mcp-session-id': handles.sealSession(given) } : {};
    const dialect = new McpDialect({ visit, handles, pending, stream, answered }, own);
    await release(visit, outgoing.principal, answer, dialect);
  }
}

function isListen({ method }: Pending): boolean {
  return method === 'subscriptions/listen';
}

function withUpstreamIds(json: Json, { method, id }: ClientMessage, handles: Handles): Json {
  const path = id ? ['id'] : method === 'notifications/cancelled' ? ['params', 'requestId'] : undefined;
  const own = path && json.get(...path);
  const upstreams = own && handles.upstreamId(own);
  return path && upstreams !== own ? json.with(path, upstreams) : json;
}

/** Headers must agree with what the gateway changed in the body: a task's id, or an injected argument. */
function mirrorChanges(headers: Headers, method: string, json: Json, { uses, injected }: Permit): void {
  const name = headers['mcp-name'] && mirroredName(method, json.get('params'));
  if (name) headers['mcp-name'] = encodeHeaderValue(name);
  for (const { inject = '' } of injected ? uses.map(({ rule }) => rule) : []) {
    const value = json.get('params', 'arguments', inject)?.string;
    if (value && /^[\w-]+$/.test(inject)) headers[`mcp-param-${inject.toLowerCase()}`] = encodeHeaderValue(value);
  }
}

function requestHeaders({ stages, headers, rulebook }: Visit, { session }: Handles): Headers {
  const picked = stages.allowlist.pick('request', headers, rulebook.sliceHeaders);
  if ('last-event-id' in picked) delete picked['last-event-id'];
  if (session !== undefined) picked['mcp-session-id'] = session;
  return picked;
}

function answerEmpty({ outlet }: Visit, request: Json, id: Json, key: string): void {
  // Revisions that name themselves in each request require these of every list.
  const isStateless = request.get('params', '_meta', PROTOCOL_VERSION) !== undefined;
  const result = { [key]: [], ...(isStateless && { resultType: 'complete', ttlMs: 0, cacheScope: 'private' }) };
  const body = `{"jsonrpc":"2.0","id":${id.raw},"result":${JSON.stringify(result)}}`;
  outlet.answer(200, { 'content-type': JSON_TYPE }, Inspected.own(body));
}
