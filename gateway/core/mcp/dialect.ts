import type { Dialect } from '../../proxy/dialect.ts';
import type { OutgoingEvent } from '../../proxy/outlet.ts';
import type { Visit } from '../../proxy/visit.ts';
import type { IncomingEvent } from '../answer/events.ts';
import { type Change, type Chunks, Inspected } from '../answer/inspected.ts';
import { type Inspection, SYNTAX_ONLY } from '../answer/inspection.ts';
import { hideNotFound } from '../answer/not-found.ts';
import { Denial } from '../denial.ts';
import type { Headers } from '../headers.ts';
import { Rejection } from '../rejection.ts';
import type { Claim } from '../request/authorize.ts';
import type { Handles, Pending } from './handles.ts';
import { LISTS, withoutSchemas } from './lists.ts';
import { idKey } from './message.ts';
import { ProtocolFields } from './protocol-fields.ts';

export const OLD_TRANSPORT = new Rejection(
  400,
  'The HTTP+SSE transport of MCP 2024-11-05 is not supported. Use Streamable HTTP.',
);

/** Clients tell the server's revision, and that their session is gone, from these. */
const TRANSPORT_STATUSES = [400, 404, 405];

export interface Exchange {
  readonly visit: Visit;
  readonly handles: Handles;
  readonly pending: Pending;
  readonly stream: Dialect['stream'];
  /** Called once the upstream has sent the response, whether or not it may leave. */
  answered(): void;
}

/** How the answers of an MCP server are read. */
export class McpDialect implements Dialect {
  readonly surface = 'message';
  readonly claim: Claim;
  readonly stream: Dialect['stream'];
  readonly headers: Headers;
  readonly otherBodies: Dialect['otherBodies'];
  readonly #exchange: Exchange;

  constructor(exchange: Exchange, headers: Headers) {
    const { claim, id, method } = exchange.pending;
    this.#exchange = exchange;
    this.claim = claim;
    this.stream = exchange.stream;
    this.headers = headers;
    // Some servers acknowledge a notification with the text "Accepted".
    const isAcknowledged = !id && exchange.stream === 'call';
    this.otherBodies = isAcknowledged ? 'dropped' : method === 'tools/call' ? 'if-opaque' : 'denied';
  }

  hides(status: number, { notFound }: Inspection): boolean {
    return status === 403 || (notFound.statuses.includes(status) && !TRANSPORT_STATUSES.includes(status));
  }

  async body(source: Chunks, inspection: Inspection, { status }: { status: number }): Promise<Inspected> {
    const { message, changes } = await this.#check(source, inspection);
    if (message.length === 0 || (status >= 400 && !message.outline)) return message;
    // An error that the transport made up need not carry the request's id.
    const rewritten = this.#rewrite(message, changes, inspection, status < 400);
    if (!rewritten) throw new Denial('response-unreadable', { reason: 'the body is a notification' });
    return rewritten;
  }

  async event({ id, name, retry, data }: IncomingEvent, inspection: Inspection): Promise<OutgoingEvent | undefined> {
    const { visit, handles, pending } = this.#exchange;
    if (name === 'endpoint') throw OLD_TRANSPORT;
    const sealedId = id && handles.sealEvent(id, pending);
    if (id && pending.method === 'initialize' && handles.session !== undefined) {
      this.headers['mcp-session-id'] = handles.sealReplayingSession(handles.session);
    }
    // Clients read no message from an event of another name, but they do resume from its id.
    if (name !== undefined && name !== 'message')
      return sealedId ? { id: sealedId, data: Inspected.own('') } : undefined;
    if (!data?.length) return { id: sealedId, name, retry, data: data && Inspected.own('') };

    const { message, changes } = await this.#check(data, inspection).catch(async (denial: unknown) => {
      if (handles.session) await this.#noteIfResponse(data, inspection);
      // Otherwise the client would come back for this same event, and hear nothing after it.
      if (sealedId && this.stream === 'listener' && visit.outlet.state === 'events') {
        visit.outlet.event({ id: sealedId, data: Inspected.own('') });
      }
      throw denial;
    });
    const isResponse = !message.locate('method');
    if (isResponse) this.#exchange.answered();
    const rewritten = this.#rewrite(message, changes, inspection, true);
    if (isResponse) visit.pendingId = undefined;
    return rewritten && { id: sealedId, name, data: rewritten };
  }

  /** The boundary check. A list is filtered first: what the caller may not use is no violation. */
  async #check(source: Chunks, inspection: Inspection): Promise<{ message: Inspected; changes: Change[] }> {
    const { visit, pending } = this.#exchange;
    const list = LISTS.get(pending.method);
    if (!list) return { message: await Inspected.json(source, inspection), changes: [] };

    const whole = await Inspected.json(source, { ...inspection, walks: SYNTAX_ONLY });
    const member = whole.locate('result', list.key);
    if (!member) return { message: await Inspected.json(whole.chunks, inspection), changes: [] };
    const shown = whole.read(member).map((entry) => list.show(entry, visit.rulebook, visit.lastAdmitted));
    const message = await Inspected.json(whole.replacing([[member, withoutSchemas(shown)]]).chunks, inspection);
    const checked = message.locate('result', list.key);
    return { message, changes: checked ? [[checked, shown]] : [] };
  }

  #rewrite(message: Inspected, changes: Change[], inspection: Inspection, ownsId: boolean): Inspected | undefined {
    const { visit, handles, pending } = this.#exchange;
    const [method, id] = [message.member('method'), message.member('id')];
    if (!message.outline || (method && (message.locate('result') || message.locate('error')))) {
      throw new Denial('response-unreadable', { reason: 'it is not one JSON-RPC message' });
    }
    const fields = new ProtocolFields(visit, visit.lastAdmitted, handles, pending, message);
    if (method) {
      const ofMethod = fields.ofMethod(method.string);
      return ofMethod && message.replacing(ofMethod);
    }
    const idMember = message.locate('id');
    if (idMember && id && id.raw !== 'null' && !(pending.id && idKey(id) === idKey(pending.id))) {
      if (pending.id && idKey(id) === idKey(handles.upstreamId(pending.id))) changes.push([idMember, pending.id]);
      else if (ownsId) throw new Denial('response-unreadable', { reason: 'it is the response to another request' });
    }
    hideNotFound(message, inspection);
    return message.replacing([...changes, ...fields.ofResponse()]);
  }

  async #noteIfResponse(data: Chunks, inspection: Inspection): Promise<void> {
    const message = await Inspected.json(data, { ...inspection, walks: SYNTAX_ONLY }).catch(() => undefined);
    if (message?.outline && !message.outline.some(({ key }) => key === 'method')) this.#exchange.answered();
  }
}
