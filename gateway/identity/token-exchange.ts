import { createHash } from 'node:crypto';
import { decodeJwt } from 'jose';
import { LRUCache } from 'lru-cache';
import { Client } from 'undici';
import { z } from 'zod';
import type { TokenExchangeSettings } from '../config/settings.ts';
import { Denial, UpstreamFailure } from '../core/denial.ts';
import { JSON_TYPE } from '../core/headers.ts';

const GRANT_TYPE = 'urn:ietf:params:oauth:grant-type:token-exchange';
const ACCESS_TOKEN = 'urn:ietf:params:oauth:token-type:access_token';
const LONGEST_WAIT_MS = 10_000;
const MAX_ANSWER_BYTES = 64 * 1024;
const CACHE_ENTRIES = 50_000;
const CACHE_BYTES = 64 * 1024 * 1024;
/** A token is given up this long before it expires, or a tenth of its life if that is less, so that it arrives alive. */
const MARGIN_MS = 5000;

const issued = z.object({
  access_token: z.string().regex(/^[\x20-\x7e]+$/),
  token_type: z.string().regex(/^bearer$/i),
  expires_in: z.union([z.number(), z.string().regex(/^\d+$/).transform(Number)]).nullish(),
});

/** Only these are repeated to the operator: any other text of the provider's might quote a token. */
const refused = z.object({
  error: z.enum([
    'access_denied',
    'invalid_client',
    'invalid_grant',
    'invalid_request',
    'invalid_scope',
    'invalid_target',
    'invalid_token',
    'unauthorized_client',
    'unsupported_grant_type',
  ]),
});

/** Trades callers' tokens for the upstream's (RFC 8693). A failure is not remembered. */
export class TokenExchange {
  readonly #kept = new LRUCache<string, { readonly secret: string; readonly until: number }>({
    max: CACHE_ENTRIES,
    maxSize: CACHE_BYTES,
    sizeCalculation: ({ secret }) => secret.length + 200,
  });
  readonly #underWay = new Map<string, Promise<string>>();
  readonly #timeoutMs: number;

  constructor(
    private readonly settings: TokenExchangeSettings,
    upstreamTimeoutMs: number,
    private readonly now: () => number = Date.now,
  ) {
    this.#timeoutMs = Math.min(upstreamTimeoutMs, LONGEST_WAIT_MS);
  }

  /** Gives a promise only if the provider has to be asked. It rejects with a denial or an upstream's failure. */
  secretFor(token: string, expiresAt: number): string | Promise<string> {
    const key = createHash('sha256').update(token).digest('base64');
    const kept = this.#kept.get(key);
    if (kept && this.now() < kept.until) return kept.secret;
    const asking =
      this.#underWay.get(key) ?? this.#ask(key, token, expiresAt).finally(() => this.#underWay.delete(key));
    this.#underWay.set(key, asking);
    return asking;
  }

  async #ask(key: string, token: string, expiresAt: number): Promise<string> {
    const askedAt = this.now();
    const { status, document } = await this.#post(token);
    if (status === 400 || status === 401 || status === 403) {
      const code = refused.safeParse(document).data?.error ?? `status ${status}`;
      throw new Denial('credential-refused', { reason: `the provider refused the token exchange: ${code}` });
    }
    if (status !== 200) throw failure(`answered ${status}${status >= 300 && status < 400 ? ', a redirect' : ''}`);
    const { access_token: secret, expires_in: seconds } = issued.safeParse(document).data ?? {};
    if (secret === undefined) throw failure('answered with no bearer token');
    const life = typeof seconds === 'number' ? seconds * 1000 : expiryOf(secret) - askedAt;
    this.#kept.set(key, { secret, until: Math.min(expiresAt, askedAt + life - Math.min(MARGIN_MS, life / 10)) });
    return secret;
  }

  /** It follows no redirect and decompresses nothing. */
  async #post(token: string): Promise<{ status: number; document: unknown }> {
    const { tokenUrl, clientId, clientSecret, audience } = this.settings;
    const { origin, pathname, search } = new URL(tokenUrl);
    // RFC 6749 §2.3.1
    const basic = btoa(`${encodeURIComponent(clientId)}:${encodeURIComponent(clientSecret)}`);
    const form = new URLSearchParams({
      grant_type: GRANT_TYPE,
      subject_token: token,
      subject_token_type: ACCESS_TOKEN,
      requested_token_type: ACCESS_TOKEN,
      audience,
    });
    const headers = {
      accept: JSON_TYPE,
      authorization: `Basic ${basic}`,
      'content-type': 'application/x-www-form-urlencoded',
      'user-agent': 'rowfence',
    };
    const signal = AbortSignal.timeout(this.#timeoutMs);
    // The socket gets the signal too: a request that is still waiting for its connection does not heed it.
    const client = new Client(origin, { maxResponseSize: MAX_ANSWER_BYTES, connect: { signal } });
    try {
      const answer = await client.request({
        method: 'POST',
        path: pathname + search,
        headers,
        body: `${form}`,
        signal,
      });
      return { status: answer.statusCode, document: parsed(await answer.body.text()) };
    } catch (error) {
      if (signal.aborted) throw failure(`gave no answer within ${this.#timeoutMs} ms`);
      throw failure(`gave no answer that can be read: ${(error as NodeJS.ErrnoException).code ?? 'it is not HTTP'}`);
    } finally {
      await client.destroy();
    }
  }
}

function failure(what: string): UpstreamFailure {
  return new UpstreamFailure(502, `the token exchange failed: the provider at "token_url" ${what}`);
}

/** A parser's error would quote the text. */
function parsed(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** `expires_in` is optional, and a JWT says it too. */
function expiryOf(token: string): number {
  try {
    return (decodeJwt(token).exp ?? Infinity) * 1000;
  } catch {
    return Infinity;
  }
}
