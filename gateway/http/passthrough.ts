import { once } from 'node:events';
import { Agent, type ClientRequest, type IncomingMessage, type ServerResponse } from 'node:http';
import { Agent as TlsAgent } from 'node:https';
import type { Socket } from 'node:net';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { createProxyServer } from 'http-proxy-3';
import type { Settings } from '../config/settings.ts';
import { readTlsFiles } from '../config/tls-files.ts';
import { Inspected } from '../inspect/inspected.ts';
import { mediaOf } from '../inspect/media-type.ts';
import { UNAUTHORIZED } from '../pipeline/forward.ts';
import { allowed, STOPPED, type Visit } from '../pipeline/visit.ts';
import { admitPassthrough } from '../rules/authorize.ts';
import { Denial } from '../rules/denial.ts';
import type { Passthrough } from '../rules/policy.ts';
import { describeError, UpstreamFailure } from '../upstream/failure.ts';
import type { Headers } from '../upstream/headers.ts';
import type { Request } from './listener.ts';

/** How often the caller of an idle socket is judged again. */
const RECHECK_MS = 500;

export interface PassthroughRequest {
  readonly request: Request;
  readonly response: ServerResponse;
  readonly body: Buffer;
  readonly entries: readonly Passthrough[];
}

export function isPublic(entries: readonly Passthrough[]): boolean {
  return entries.length > 0 && entries.every(({ access }) => access === 'public');
}

/** The front end for routes that are not inspected, WebSockets among them. */
export class PassthroughProxy {
  readonly #options;

  constructor({ upstream }: Settings) {
    const isTls = upstream.url.startsWith('https:');
    const agent = isTls ? new TlsAgent(readTlsFiles(upstream.tls, 'upstream.tls')) : new Agent();
    // `toProxy` leaves the path as it was matched.
    this.#options = { target: upstream.url, agent, changeOrigin: true, toProxy: true, selfHandleResponse: true };
  }

  async serve(visit: Visit, asked: PassthroughRequest): Promise<void> {
    const { request, entries, body } = asked;
    const { stages, rulebook } = visit;
    visit.tool = visit.ruleName = entries[0]?.route.text;
    const ours = await judge(visit, entries);
    const isUpgrade = request.upgrade;
    const picked = stages.allowlist.pick('passthrough-request', visit.headers, rulebook.sliceHeaders);
    const framing = isUpgrade
      ? { connection: 'upgrade', upgrade: 'websocket' }
      : { 'content-length': `${body.length}` };
    request.headers = { ...picked, ...ours, ...((isUpgrade || body.length > 0) && framing) };

    const ending = new AbortController();
    const { signal } = ending;
    visit.owns(ending);
    const limitMs = stages.settings.limits.upstreamTimeoutMs;
    const late = setTimeout(() => ending.abort(new UpstreamFailure(504, `no answer within ${limitMs} ms`)), limitMs);
    const recheck = setInterval(() => judge(visit, entries).catch((denial) => ending.abort(denial)), RECHECK_MS);
    /** No byte crosses once the token has expired or the binding is gone. */
    async function* gate(source: AsyncIterable<Buffer>) {
      for await (const chunk of source) {
        await judge(visit, entries);
        yield chunk;
      }
    }
    try {
      const [answer, socket] = await this.#send(visit, asked, signal);
      clearTimeout(late);
      if (!socket) return await relay(visit, answer, gate(answer));
      visit.switchesProtocol();
      // Each direction ends by itself, so that the last bytes of the other still arrive.
      socket.allowHalfOpen = true;
      const carry = (from: Socket, to: Socket) =>
        pipeline(gate(from.iterator({ destroyOnReturn: false })), to, { signal });
      await Promise.all([carry(request.socket, socket), carry(socket, request.socket)]);
    } catch (thrown) {
      if (signal.aborted) throw signal.reason;
      if (!(thrown instanceof Error)) throw thrown;
      throw visit.switched ? STOPPED : new UpstreamFailure(502, `no whole answer: ${describeError(thrown)}`);
    } finally {
      clearTimeout(late);
      clearInterval(recheck);
    }
  }

  /** Gives the upstream's answer and, if that was a completed handshake, its socket. */
  async #send(visit: Visit, asked: PassthroughRequest, signal: AbortSignal): Promise<[IncomingMessage, Socket?]> {
    const { request, response, body } = asked;
    const proxy = createProxyServer(this.#options);
    signal.throwIfAborted();
    if (!request.upgrade) {
      proxy.on('proxyReq', (outgoing) => destroyOn(signal, outgoing));
      const answered = once(proxy, 'proxyRes', { signal });
      proxy.on('error', () => {}).web(request, response, { buffer: Readable.from([body]) });
      return (await answered).slice(0, 1) as [IncomingMessage];
    }
    const sent = once(proxy, 'proxyReqWs');
    proxy.ws(request, request.socket, undefined);
    const [outgoing] = (await sent) as [ClientRequest];
    destroyOn(signal, outgoing);
    return new Promise((resolve, reject) => {
      // The library would answer a refusal or a failure by itself, with every header of the upstream's.
      outgoing.removeAllListeners('response').on('response', (answer) => resolve([answer]));
      outgoing.removeAllListeners('error').on('error', reject);
      outgoing.prependListener('upgrade', (answer) => {
        answer.headers = { ...responseHeaders(visit, answer), connection: 'upgrade', upgrade: 'websocket' };
      });
      outgoing.on('upgrade', (answer, socket) => {
        request.socket.unpipe();
        resolve([answer, socket.unpipe()]);
      });
      proxy.on('error', reject);
    });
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

async function relay(visit: Visit, answer: IncomingMessage, body: AsyncIterable<Buffer>): Promise<void> {
  const { outlet } = visit;
  if (answer.statusCode === 401) throw UNAUTHORIZED;
  outlet.open('bytes', answer.statusCode ?? 502, responseHeaders(visit, answer));
  if (mediaOf(answer.headers['content-type']) === 'events') visit.becomesStanding();
  for await (const chunk of body) {
    outlet.write(Inspected.opaque([chunk], { opaque: true }));
    await outlet.drained();
  }
  outlet.end();
}

function responseHeaders({ stages, rulebook }: Visit, { headers }: IncomingMessage): Headers {
  return stages.allowlist.pick('passthrough-response', headers, rulebook.sliceHeaders);
}

function destroyOn(signal: AbortSignal, outgoing: ClientRequest): void {
  signal.addEventListener('abort', () => outgoing.destroy());
}
