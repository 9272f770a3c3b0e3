import type { Settings } from '../../config/settings.ts';
import { Inspected } from '../../core/answer/inspected.ts';
import { Denial } from '../../core/denial.ts';
import type { Headers } from '../../core/headers.ts';
import { METHODS } from '../../core/policy/route.ts';
import type { Visit } from '../visit.ts';

const EXPOSED = ['mcp-session-id', 'mcp-protocol-version', 'www-authenticate', 'retry-after', 'content-disposition'];

/** Which pages in a browser may call, and read the answer. */
export class Cors {
  readonly #origins: ReadonlySet<string>;
  readonly #exposed: string;

  constructor({ resource, origins, forwardHeaders }: Settings) {
    this.#origins = new Set([new URL(resource).origin, ...origins]);
    this.#exposed = [...EXPOSED, ...forwardHeaders].join(', ');
  }

  /** The headers for a request's answer. A foreign origin is denied, which also defeats DNS rebinding. */
  headersFor(origin: string): Headers {
    if (!this.#origins.has(origin)) throw new Denial('origin-not-allowed', { got: origin });
    return { 'access-control-allow-origin': origin, 'access-control-expose-headers': this.#exposed, vary: 'origin' };
  }
}

/** Any header may be asked for: the allowlist decides which ones go further. */
export function answerPreflight(visit: Visit): void {
  const headers = {
    'access-control-allow-methods': METHODS.join(', '),
    'access-control-allow-headers': visit.header('access-control-request-headers') ?? 'authorization',
    'access-control-max-age': '600',
  };
  visit.outlet.answer(204, headers, Inspected.own(''));
}
