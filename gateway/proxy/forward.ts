import type { Permit } from '../core/request/authorize.ts';
import { decompressed } from './transport/decompress.ts';
import { UpstreamFailure } from './transport/failure.ts';
import type { UpstreamRequest } from './transport/upstream.ts';
import type { ResponseHead, UpstreamCall } from './transport/upstream-call.ts';
import type { Visit } from './visit.ts';

/** Passed on, the upstream's 401 would send the client off to refresh a token that the upstream never saw. */
export const UNAUTHORIZED = new UpstreamFailure(502, 'the upstream answered 401: check "upstream.headers"');

/** What the upstream said, before any of it has been checked. */
export interface Answer extends ResponseHead {
  readonly call: UpstreamCall;
  readonly body: AsyncIterable<Buffer>;
}

/** Sends a permitted request. Its headers have been through the allowlist; ours are set last, over them. */
export function forward(visit: Visit, permit: Permit, request: UpstreamRequest): UpstreamCall {
  const { upstream, settings } = visit.stages;
  const headers = Object.assign(request.headers, settings.upstream.headers);
  headers['accept-encoding'] = 'identity';
  for (const [name, value] of permit.headers) headers[name] = value;
  const call = upstream.send(request);
  visit.owns(call);
  return call;
}

export async function answerTo(call: UpstreamCall): Promise<Answer> {
  const { status, headers } = await call.head();
  if (status === 401) throw UNAUTHORIZED;
  return { status, headers, call, body: decompressed(call, headers['content-encoding']) };
}
