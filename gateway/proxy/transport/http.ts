import type { Duplex } from 'node:stream';
import { buildConnector, Pool } from 'undici';
import type { Limits, UpstreamSettings, UrlUpstream } from '../../config/settings.ts';
import { readTlsFiles } from '../../config/tls-files.ts';
import { type SecretHeader, withoutSecret, withSecret } from '../../core/credential.ts';
import type { Headers } from '../../core/headers.ts';
import { headersToSend, type Permit } from '../../core/permit.ts';
import type { OpenTransport, Sending } from '../parts.ts';
import { bodyWithParent, setParent, type TraceParent } from './trace-parent.ts';
import { UpstreamCall } from './upstream-call.ts';

/** Under the two seconds after which some servers close an idle connection without having said so. */
const IDLE_CONNECTION_MS = 1500;

/** The pooled connections to the tool server. */
export class HttpTransport implements OpenTransport {
  readonly #credentials: Headers;
  readonly #secretHeader: SecretHeader | undefined;
  readonly #pool: Pool;

  constructor(
    upstream: UrlUpstream & UpstreamSettings,
    private readonly limits: Limits,
  ) {
    this.#credentials = upstream.headers;
    this.#secretHeader = upstream.credential;
    const connect = buildConnector(readTlsFiles(upstream.tls, 'upstream.tls'));
    this.#pool = new Pool(upstream.url, {
      connect: (options, done) =>
        connect(options, (...outcome) => {
          if (outcome[1]) tolerateContinue(outcome[1]);
          done(...outcome);
        }),
      keepAliveTimeout: IDLE_CONNECTION_MS,
      // Each call keeps its own clock: undici's would cut an idle event stream.
      headersTimeout: 0,
      bodyTimeout: 0,
    });
  }

  /** Sends a request once. Even a GET is never retried, since it may be a tool's call. */
  send(permit: Permit, secret?: string, parent?: TraceParent): Sending {
    const { method, path, upgrade } = permit.request;
    const body = parent ? bodyWithParent(permit, parent) : permit.request.body;
    // Bytes that nobody reads are not decoded, and their connection is not used again.
    const isUnread = permit.passthrough !== undefined;
    const place = this.#secretHeader;
    const others = headersToSend(permit, this.#credentials);
    if (parent) setParent(others, permit, parent);
    const headers = place ? withSecret(others, permit, place, secret) : others;
    const call = new UpstreamCall(this.limits.upstreamTimeoutMs, isUnread);
    if (place) withholdSecret(call, permit, place);
    if (parent) withholdParent(call);
    this.#pool.dispatch(
      { method, path, headers, body, upgrade, idempotent: false, reset: isUnread || undefined },
      call,
    );
    return call;
  }

  close(): Promise<void> {
    return this.#pool.destroy();
  }
}

function withholdSecret(call: Sending, permit: Permit, place: SecretHeader): void {
  const answer = call.answer.bind(call);
  const without: Sending['answer'] = async () => {
    const { headers, ...rest } = await answer();
    return { ...rest, headers: withoutSecret(headers, permit, place) };
  };
  call.answer = without;
}

/** Repeated by the upstream, it would tell the caller whether its call was recorded. */
function withholdParent(call: Sending): void {
  const answer = call.answer.bind(call);
  const without: Sending['answer'] = async () => {
    const given = await answer();
    if (given.headers.traceparent === undefined) return given;
    const { traceparent: _, ...headers } = given.headers;
    return { ...given, headers };
  };
  call.answer = without;
}

/** undici drops a connection on a `100 Continue` that it did not ask for, but passes over a 102. */
function tolerateContinue(socket: Duplex): void {
  const { read, write } = socket;
  let isFirst = false;
  socket.write = (...written: [unknown]) => {
    isFirst = true;
    return Reflect.apply(write, socket, written);
  };
  socket.read = (size) => {
    const chunk: Buffer | null = read.call(socket, size);
    if (chunk && isFirst && chunk.toString('latin1', 0, 12) === 'HTTP/1.1 100') chunk.write('2', 11);
    isFirst &&= !chunk;
    return chunk;
  };
}
