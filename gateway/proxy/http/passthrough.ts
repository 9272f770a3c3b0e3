import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { pipeline } from 'node:stream/promises';
import type { Settings } from '../../config/settings.ts';
import { mediaOf } from '../../core/answer/media-type.ts';
import { Denial, UpstreamFailure } from '../../core/denial.ts';
import { passthroughChunk, passthroughHead } from '../../core/passthrough.ts';
import { STOPPED } from '../lifetime.ts';
import type { Relay } from '../streams.ts';
import { describeError } from '../transport/upstream-call.ts';
import type { BlindProxy } from './blind-proxy.ts';
import type { Incoming } from './listener.ts';

/** How often the caller of an idle socket is judged again. */
const RECHECK_MS = 500;

type Gate = (source: AsyncIterable<Buffer>) => AsyncIterable<Buffer>;

/** Carries a route that is not inspected, which may become a WebSocket. */
export async function passThrough(
  relay: Relay,
  { blindProxy, settings: { limits } }: { readonly blindProxy: BlindProxy; readonly settings: Settings },
  request: Incoming,
  response: ServerResponse,
): Promise<void> {
  const { permit, front } = relay;
  const { lifetime } = front;
  const judgeAgain = async () => {
    if (Date.now() >= relay.expiresAt) throw new Denial('token-invalid', { check: 'exp' });
    await relay.identifyAgain();
  };
  const ending = lifetime.owns(new AbortController());
  const { signal } = ending;
  const late = setTimeout(() => {
    if (!lifetime.standing)
      ending.abort(new UpstreamFailure(504, `the upstream was silent for ${limits.upstreamTimeoutMs} ms`));
  }, limits.upstreamTimeoutMs);
  const recheck = setInterval(() => judgeAgain().catch((denial) => ending.abort(denial)), RECHECK_MS);
  /** No byte crosses once the token has expired or the binding is gone. */
  const gate: Gate = async function* (source) {
    for await (const chunk of source) {
      await judgeAgain();
      late.refresh();
      yield chunk;
    }
  };
  try {
    await judgeAgain();
    const [answer, socket] = await (request.upgrade
      ? blindProxy.handshake(request, permit, signal)
      : blindProxy.request(response, permit, signal));
    if (!socket) return await judgeAgain().then(() => relayAnswer(relay, answer, gate));
    lifetime.switchesProtocol();
    await tunnel(request.socket, socket, gate, ending, limits.requestTimeoutMs);
  } catch (thrown) {
    if (signal.aborted) throw signal.reason;
    if (!(thrown instanceof Error)) throw thrown;
    throw lifetime.switched ? STOPPED : new UpstreamFailure(502, `no whole answer: ${describeError(thrown)}`);
  } finally {
    clearTimeout(late);
    clearInterval(recheck);
  }
}

async function relayAnswer(
  { permit, front: { outlet, lifetime } }: Relay,
  answer: IncomingMessage,
  gate: Gate,
): Promise<void> {
  const { statusCode: status = 502, headers } = answer;
  if (status === 101) throw new UpstreamFailure(502, 'a 101 that completes no WebSocket handshake');
  outlet.release(passthroughHead(permit, { status, headers }));
  if (mediaOf(headers['content-type']) === 'events') lifetime.becomesStanding();
  for await (const chunk of gate(answer)) {
    outlet.release(passthroughChunk(permit, chunk));
    await outlet.drained();
  }
  outlet.end();
}

/** Each direction ends by itself, so that the last bytes of the other still arrive. Those have `lingerMs`. */
async function tunnel(caller: Socket, server: Socket, gate: Gate, ending: AbortController, lingerMs: number) {
  const { signal } = ending;
  // Until now a caller that stopped sending had left.
  caller.allowHalfOpen = server.allowHalfOpen = true;
  const carry = (from: Socket, to: Socket) => pipeline(gate(from.iterator({ destroyOnReturn: false })), to, { signal });
  const directions = [carry(caller, server), carry(server, caller)];
  let lingering: NodeJS.Timeout | undefined;
  try {
    await Promise.race(directions);
    lingering = setTimeout(() => ending.abort(STOPPED), lingerMs);
    await Promise.all(directions);
  } finally {
    clearTimeout(lingering);
    server.destroy();
  }
}
