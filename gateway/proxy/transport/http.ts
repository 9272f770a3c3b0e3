import { Pool } from 'undici';
import type { Settings } from '../../config/settings.ts';
import { readTlsFiles } from '../../config/tls-files.ts';
import type { Headers } from '../../core/headers.ts';
import { headersToSend, type Permit } from '../../core/permit.ts';
import type { Sending, Transport } from '../parts.ts';
import { UpstreamCall } from './upstream-call.ts';

/** Under the two seconds after which some servers close an idle connection without having said so. */
const IDLE_CONNECTION_MS = 1500;

/** The pooled connections to the tool server. */
export class HttpTransport implements Transport {
  readonly #credentials: Headers;
  readonly #pool: Pool;
  readonly #timeoutMs: number;

  constructor({ upstream, limits }: Settings) {
    this.#credentials = upstream.headers;
    this.#timeoutMs = limits.upstreamTimeoutMs;
    this.#pool = new Pool(upstream.url, {
      connect: readTlsFiles(upstream.tls, 'upstream.tls'),
      keepAliveTimeout: IDLE_CONNECTION_MS,
      // Each call keeps its own clock: undici's would cut an idle event stream.
      headersTimeout: 0,
      bodyTimeout: 0,
    });
  }

  /** Sends a request once. Even a GET is never retried, since it may be a tool's call. */
  send(permit: Permit): Sending {
    const { method, path, body, upgrade } = permit.request;
    // Bytes that nobody reads are not decoded, and their connection is not used again.
    const isUnread = permit.passthrough !== undefined;
    const headers = headersToSend(permit, this.#credentials);
    const call = new UpstreamCall(this.#timeoutMs, isUnread);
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
