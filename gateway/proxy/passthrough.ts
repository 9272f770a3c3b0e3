import type { Duplex } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { mediaOf } from '../core/answer/media-type.ts';
import { Denial, UpstreamFailure } from '../core/denial.ts';
import { passthroughChunk, passthroughHead } from '../core/passthrough.ts';
import { STOPPED } from './lifetime.ts';
import type { Sending } from './parts.ts';
import type { Relay } from './streams.ts';
import { CutOff } from './transport/upstream-call.ts';

/** How often the caller of an idle socket is judged again. */
const RECHECK_MS = 500;

/** Passes on the answer of a route that is not inspected. It may be a WebSocket, whose bytes then cross both ways. */
export async function relayUnread(relay: Relay, sending: Sending): Promise<void> {
  const { permit, front, limits } = relay;
  const { outlet, lifetime } = front;
  const judgeAgain = async () => {
    if (Date.now() >= relay.expiresAt) throw new Denial('token-invalid', { check: 'exp' });
    await relay.identifyAgain();
  };
  /** No byte crosses once the token has expired or the binding is gone. */
  async function* gate(source: AsyncIterable<Buffer>): AsyncIterable<Buffer> {
    for await (const chunk of source) {
      await lifetime.pauseAfter(chunk.length);
      await judgeAgain();
      sending.extend();
      yield chunk;
    }
  }

  const recheck = setInterval(() => judgeAgain().catch((denial) => sending.abort(denial)), RECHECK_MS);
  try {
    const answer = await sending.answer();
    await judgeAgain();
    outlet.release(passthroughHead(permit, answer));
    if (sending.socket || mediaOf(answer.headers['content-type']) === 'events') {
      sending.neverTimeOut();
      lifetime.becomesStanding();
    }
    if (sending.socket && front.socket)
      return await tunnel(front.socket, sending.socket, gate, limits.requestTimeoutMs);
    for await (const chunk of gate(answer.body)) {
      outlet.release(passthroughChunk(permit, chunk));
      await outlet.drained();
    }
    outlet.end();
  } catch (thrown) {
    if (thrown instanceof CutOff) throw new UpstreamFailure(502, `no whole answer: ${thrown.detail.reason}`);
    throw thrown instanceof Error && sending.socket ? (thrown.cause ?? STOPPED) : thrown;
  } finally {
    clearInterval(recheck);
  }
}

/** Each direction ends by itself, so that the last bytes of the other still arrive. Those have `lingerMs`. */
async function tunnel(
  caller: Duplex,
  server: Duplex,
  gate: (source: AsyncIterable<Buffer>) => AsyncIterable<Buffer>,
  lingerMs: number,
) {
  // Until now a caller that stopped sending had left.
  caller.allowHalfOpen = server.allowHalfOpen = true;
  const carry = (from: Duplex, to: Duplex) => pipeline(gate(from.iterator({ destroyOnReturn: false })), to);
  const directions = [carry(caller, server), carry(server, caller)];
  let lingering: NodeJS.Timeout | undefined;
  try {
    await Promise.race(directions);
    lingering = setTimeout(() => caller.destroy(), lingerMs);
    await Promise.all(directions);
  } finally {
    clearTimeout(lingering);
    server.destroy();
  }
}
