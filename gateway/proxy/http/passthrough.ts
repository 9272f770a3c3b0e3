import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { pipeline } from 'node:stream/promises';
import type { Settings } from '../../config/settings.ts';
import { Inspected } from '../../core/answer/inspected.ts';
import { mediaOf } from '../../core/answer/media-type.ts';
import { Denial } from '../../core/denial.ts';
import type { Headers } from '../../core/headers.ts';
import type { Passthrough } from '../../core/policy/policy.ts';
import { Rejection } from '../../core/rejection.ts';
import { admitPassthrough } from '../../core/request/authorize.ts';
import { UNAUTHORIZED } from '../forward.ts';
import { describeError, UpstreamFailure } from '../transport/failure.ts';
import { allowed, STOPPED, type Visit } from '../visit.ts';
import { BlindProxy } from './blind-proxy.ts';
import type { Request } from './listener.ts';

/** How often the caller of an idle socket is judged again. */
const RECHECK_MS = 500;

export interface PassthroughRequest {
  readonly request: Request;
  readonly response: ServerResponse;
  readonly body: Buffer;
  readonly entries: readonly Passthrough[];
}

type Gate = (source: AsyncIterable<Buffer>) => AsyncIterable<Buffer>;

export function isPublic(entries: readonly Passthrough[]): boolean {
  return entries.length > 0 && entries.every(({ access }) => access === 'public');
}

/** The front end for routes that are not inspected, WebSockets among them. */
export class PassthroughProxy {
  readonly #proxy: BlindProxy;

  constructor({ upstream }: Settings) {
    this.#proxy = new BlindProxy(upstream);
  }

  async serve(visit: Visit, { request, response, entries, body }: PassthroughRequest): Promise<void> {
    const { stages, rulebook } = visit;
    visit.tool = visit.ruleName = entries[0]?.route.text;
    if (body.length > 0 && (request.method === 'GET' || request.method === 'HEAD')) {
      // A server that does not read it would take it for a second request, with a slice of the caller's choosing.
      throw new Rejection(400, `A ${request.method} request takes no body.`);
    }
    const ours = await judge(visit, entries);
    const headers = { ...stages.allowlist.pick('passthrough-request', visit.headers, rulebook.sliceHeaders), ...ours };

    const ending = new AbortController();
    const { signal } = ending;
    visit.owns(ending);
    const limitMs = stages.settings.limits.upstreamTimeoutMs;
    const late = setTimeout(() => {
      if (!visit.standing) ending.abort(new UpstreamFailure(504, `the upstream was silent for ${limitMs} ms`));
    }, limitMs);
    const recheck = setInterval(() => judge(visit, entries).catch((denial) => ending.abort(denial)), RECHECK_MS);
    /** No byte crosses once the token has expired or the binding is gone. */
    const gate: Gate = async function* (source) {
      for await (const chunk of source) {
        await judge(visit, entries);
        late.refresh();
        yield chunk;
      }
    };
    try {
      const [answer, socket] = await (request.upgrade
        ? this.#proxy.handshake(request, headers, (accepted) => responseHeaders(visit, accepted), signal)
        : this.#proxy.request(response, headers, body, signal));
      await (socket ? tunnel(visit, request.socket, socket, gate, ending) : relay(visit, answer, gate));
    } catch (thrown) {
      if (signal.aborted) throw signal.reason;
      if (!(thrown instanceof Error)) throw thrown;
      throw visit.switched ? STOPPED : new UpstreamFailure(502, `no whole answer: ${describeError(thrown)}`);
    } finally {
      clearTimeout(late);
      clearInterval(recheck);
    }
  }
}

/** Decides the route for its caller as of now, and gives the headers that the gateway adds. */
async function judge(visit: Visit, entries: readonly Passthrough[]): Promise<Headers> {
  const { rulebook, identity, stages } = visit;
  if (isPublic(entries)) return { [rulebook.policy.slice.header]: '[]' };
  if (Date.now() >= (identity?.expiresAt ?? 0)) throw new Denial('token-invalid', { check: 'exp' });
  const permit = allowed(admitPassthrough(rulebook, await visit.principal(), entries));
  return { ...stages.settings.upstream.headers, ...Object.fromEntries(permit.headers) };
}

async function relay(visit: Visit, answer: IncomingMessage, gate: Gate): Promise<void> {
  const { outlet } = visit;
  if (answer.statusCode === 401) throw UNAUTHORIZED;
  if (answer.statusCode === 101) throw new UpstreamFailure(502, 'a 101 that completes no WebSocket handshake');
  outlet.open('bytes', answer.statusCode ?? 502, responseHeaders(visit, answer));
  if (mediaOf(answer.headers['content-type']) === 'events') visit.becomesStanding();
  for await (const chunk of gate(answer)) {
    outlet.write(Inspected.opaque([chunk], { opaque: true }));
    await outlet.drained();
  }
  outlet.end();
}

/** Each direction ends by itself, so that the last bytes of the other still arrive. Those have a limited time. */
async function tunnel(visit: Visit, caller: Socket, server: Socket, gate: Gate, ending: AbortController) {
  const { signal } = ending;
  // Until now a caller that stopped sending had left.
  caller.allowHalfOpen = server.allowHalfOpen = true;
  const carry = (from: Socket, to: Socket) => pipeline(gate(from.iterator({ destroyOnReturn: false })), to, { signal });
  const directions = [carry(caller, server), carry(server, caller)];
  visit.switchesProtocol();
  let lingering: NodeJS.Timeout | undefined;
  try {
    await Promise.race(directions);
    lingering = setTimeout(() => ending.abort(STOPPED), visit.stages.settings.limits.requestTimeoutMs);
    await Promise.all(directions);
  } finally {
    clearTimeout(lingering);
    server.destroy();
  }
}

function responseHeaders({ stages, rulebook }: Visit, { headers }: IncomingMessage): Headers {
  return stages.allowlist.pick('passthrough-response', headers, rulebook.sliceHeaders);
}
