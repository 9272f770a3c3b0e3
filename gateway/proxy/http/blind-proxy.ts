import { once } from 'node:events';
import { Agent, type ClientRequest, type IncomingMessage, type ServerResponse } from 'node:http';
import { Agent as TlsAgent } from 'node:https';
import type { Socket } from 'node:net';
import { Readable } from 'node:stream';
import { createProxyServer } from 'http-proxy-3';
import type { UpstreamSettings } from '../../config/settings.ts';
import { readTlsFiles } from '../../config/tls-files.ts';
import type { Headers } from '../../core/headers.ts';
import { passthroughHead } from '../../core/passthrough.ts';
import { headersToSend, type Permit } from '../../core/permit.ts';

const UPGRADE = { connection: 'upgrade', upgrade: 'websocket' };

/** The upstream's answer and, if that was a completed handshake, its socket. */
export type BlindAnswer = readonly [IncomingMessage, Socket?];

/** Sends requests through http-proxy-3. Left alone, it would copy every header both ways and relay bodies unasked. */
export class BlindProxy {
  readonly #options;
  readonly #credentials: Headers;

  constructor({ url, tls, headers }: UpstreamSettings) {
    this.#credentials = headers;
    const agent = url.startsWith('https:') ? new TlsAgent(readTlsFiles(tls, 'upstream.tls')) : new Agent();
    // `toProxy` leaves the path as it was matched.
    this.#options = { target: url, agent, changeOrigin: true, toProxy: true, selfHandleResponse: true };
  }

  /** Sends the request that `response` answers, as its permit has it. */
  async request(response: ServerResponse, permit: Permit, signal: AbortSignal): Promise<BlindAnswer> {
    signal.throwIfAborted();
    const request = response.req;
    const { body = '' } = permit.request;
    const headers = headersToSend(permit, this.#credentials);
    request.headers = body.length > 0 ? { ...headers, 'content-length': `${body.length}` } : headers;
    const proxy = createProxyServer(this.#options);
    proxy.on('proxyReq', (outgoing) => {
      destroyOn(signal, outgoing);
      // With no listener, Node would drop the connection and report neither an answer nor an error.
      outgoing.on('upgrade', (answer, socket) => {
        socket.destroy();
        outgoing.emit('response', answer);
      });
    });
    const answered = once(proxy, 'proxyRes', { signal });
    proxy.on('error', () => {}).web(request, response, { buffer: Readable.from([body]) });
    return [(await answered)[0]];
  }

  /** Sends a WebSocket handshake. A 101 reaches the caller with its verdict's headers; nothing else does. */
  handshake(request: IncomingMessage, permit: Permit, signal: AbortSignal): Promise<BlindAnswer> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      request.headers = { ...headersToSend(permit, this.#credentials), ...UPGRADE };
      const takeOver = (outgoing: ClientRequest) => {
        destroyOn(signal, outgoing);
        outgoing.removeAllListeners('response').on('response', (answer) => resolve([answer]));
        outgoing.removeAllListeners('error').on('error', reject);
        outgoing.prependListener('upgrade', (answer) => {
          answer.headers = { ...passthroughHead(permit, { status: 101, headers: answer.headers }).headers, ...UPGRADE };
        });
        outgoing.on('upgrade', (answer, socket) => {
          request.socket.unpipe();
          resolve([answer, socket.unpipe()]);
        });
      };
      const proxy = createProxyServer(this.#options).on('error', reject);
      // The library adds its own listeners after this event.
      proxy.on('proxyReqWs', (outgoing) => queueMicrotask(() => takeOver(outgoing)));
      proxy.ws(request, request.socket, undefined);
    });
  }
}

function destroyOn(signal: AbortSignal, outgoing: ClientRequest): void {
  if (signal.aborted) outgoing.destroy();
  else signal.addEventListener('abort', () => outgoing.destroy());
}
