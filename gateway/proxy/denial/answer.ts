import { Inspected } from '../../core/answer/inspected.ts';
import type { Headers } from '../../core/headers.ts';
import type { Json } from '../../core/json.ts';
import { type Rejection, RPC_CODES } from '../../core/rejection.ts';
import type { Outlet } from '../outlet.ts';

const ACCESS_DENIED_CODE = -31403;
const JSON_TYPE = { 'content-type': 'application/json' };

/** All that the framing of an error may depend on. */
export interface Form {
  readonly outlet: Outlet;
  readonly isMcp: boolean;
  /** The id of the MCP request that still awaits its response. */
  readonly pendingId: Json | undefined;
}

/** The one body that carries a ref. */
export function refBody(kind: 'access-denied' | 'upstream-error', ref: string): string {
  return JSON.stringify({ error: { class: kind, ref } });
}

export function deniedEnvelope(id: Json, body: string): string {
  return envelope(id, ACCESS_DENIED_CODE, body, body);
}

/** A JSON-RPC error for a fault that is not the caller's. `data` is JSON. */
export function errorResponse(id: Json, message: string, data = 'null'): string {
  return envelope(id, RPC_CODES.internal, message, data);
}

/** Sends a body with a status or, once an event stream has begun, ends the stream with it. */
export function answerError(
  form: Form,
  status: number,
  headers: Headers,
  body: string,
  inEnvelope: (id: Json) => string,
): void {
  const { outlet, isMcp, pendingId } = form;
  if (outlet.state === 'waiting') {
    outlet.answer(status, { ...headers, ...JSON_TYPE }, Inspected.own(body));
  } else if (outlet.state === 'events') {
    if (pendingId) outlet.event({ name: 'message', data: Inspected.own(inEnvelope(pendingId)) });
    else if (!isMcp) outlet.event({ name: 'error', data: Inspected.own(body) });
    outlet.end();
  } else {
    outlet.cut();
  }
}

export function answerFailure(form: Form, status: number, headers: Headers, ref: string): void {
  const body = refBody('upstream-error', ref);
  answerError(form, status, headers, body, (id) => errorResponse(id, body, body));
}

export function answerRejection(form: Form, { status, class: kind, message, rpcCode }: Rejection): void {
  const plain = JSON.stringify({ error: { class: kind, message } });
  const inEnvelope = (id: Json | undefined) => envelope(id, rpcCode, message, plain);
  const headers: Headers = status === 503 ? { 'retry-after': '1' } : {};
  answerError(form, status, headers, form.isMcp ? inEnvelope(form.pendingId) : plain, inEnvelope);
}

function envelope(id: Json | undefined, code: number, message: string, data: string): string {
  return `{"jsonrpc":"2.0","id":${id?.raw ?? 'null'},"error":{"code":${code},"message":${JSON.stringify(message)},"data":${data}}}`;
}
