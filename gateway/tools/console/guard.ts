import { hash, randomBytes, timingSafeEqual } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import { isIP, isIPv4, isIPv6 } from 'node:net';
import { z } from 'zod';

const CONTENT_SECURITY_POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
].join('; ');

/** Sent with every answer, refusals too. */
export const SAFETY_HEADERS = {
  'content-security-policy': CONTENT_SECURITY_POLICY,
  'cache-control': 'no-store',
  'cross-origin-opener-policy': 'same-origin',
  'cross-origin-resource-policy': 'same-origin',
  'referrer-policy': 'no-referrer',
  'x-content-type-options': 'nosniff',
};

/** Decides who may speak to the console. */
export class Guard {
  readonly key = randomBytes(32).toString('base64url');
  readonly #host: string;

  /** `host` is what the console was told to listen on. */
  constructor(host: string) {
    this.#host = host.toLowerCase();
  }

  /** Refuses a page of another site, also one that has pointed its own name at this address (DNS rebinding). */
  requireOwnSite({ host = '', origin }: IncomingHttpHeaders): void {
    // Any port will do, since a tunnel's differs from the listener's.
    const [, ipv6, name] = /^(?:\[([\da-f:.]+)\]|([\w.-]+))(?::\d+)?$/.exec(host.toLowerCase()) ?? [];
    if (!this.#answersTo(ipv6 ?? name ?? '')) {
      throw new Refusal(403, 'The console does not answer to this host name. Use the URL that it printed.');
    }
    if (origin !== undefined && origin !== `http://${host}`) {
      throw new Refusal(403, 'The console answers only its own pages.');
    }
  }

  /** The key comes in a header. A cookie would be sent to every other port of this host as well. */
  requireKey({ authorization = '' }: IncomingHttpHeaders): void {
    if (!timingSafeEqual(hash('sha256', authorization, 'buffer'), hash('sha256', `Bearer ${this.key}`, 'buffer'))) {
      throw new Refusal(401, 'This needs the key in the URL that "rowfence console" printed.');
    }
  }

  #answersTo(name: string): boolean {
    if (name === 'localhost' || name === this.#host || isLoopback(name)) return true;
    return isEveryInterface(this.#host) && isIP(name) !== 0;
  }
}

export function isLoopback(address: string): boolean {
  return address === '::1' || (isIPv4(address) && address.startsWith('127.'));
}

function isEveryInterface(host: string): boolean {
  return host === '0.0.0.0' || host === '::';
}

/** The URL to open. Its key is in the fragment, which a browser never sends. */
export function entranceUrl(host: string, port: number, key: string): string {
  const name = isEveryInterface(host) ? '127.0.0.1' : host;
  return `http://${isIPv6(name) ? `[${name}]` : name}:${port}/#key=${key}`;
}

/** A request that the console will not serve. Its message is for the operator. */
export class Refusal extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

/** A request's input in its precise type, or a 400. */
export function parseInput<T>(schema: z.ZodType<T>, input: unknown): T {
  const { data, error } = schema.safeParse(input);
  if (error)
    throw new Refusal(400, error.issues.map(({ path, message }) => `${z.core.toDotPath(path)}: ${message}`).join('; '));
  return data;
}
