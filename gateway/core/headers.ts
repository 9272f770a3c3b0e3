import LinkHeader from 'http-link-header';

export type ReceivedHeaders = Readonly<Record<string, string | string[] | undefined>>;
export type Headers = Record<string, string>;

export const JSON_TYPE = 'application/json';

const TRACING = ['traceparent', 'tracestate'];
const WEBSOCKET = ['key', 'version', 'accept', 'protocol', 'extensions'].map((name) => `sec-websocket-${name}`);
/** Only a route that is not inspected carries bodies as they are. */
const AS_IS = ['content-type', 'content-length', 'content-encoding', ...WEBSOCKET];

const REQUEST = ['accept', 'accept-language', 'last-event-id', ...TRACING];
const RESPONSE = ['content-type', 'content-language', 'retry-after', 'allow', ...TRACING];
/** These can hold a stream's name, so they go only with an answer that may leave unchecked. */
const OPAQUE = ['location', 'content-disposition'];

const ALLOWED = {
  request: REQUEST,
  response: RESPONSE,
  'opaque-response': [...RESPONSE, ...OPAQUE],
  'passthrough-request': [...REQUEST, ...AS_IS, 'accept-encoding'],
  'passthrough-response': [...RESPONSE, ...OPAQUE, ...AS_IS],
};

/** Decides which headers cross the gateway. Everything else, a caller's token and cookies among it, stops here. */
export class HeaderAllowlist {
  readonly #allowed: ReadonlyMap<string, ReadonlySet<string>>;

  constructor(forwardHeaders: readonly string[]) {
    this.#allowed = new Map(
      Object.entries(ALLOWED).map(([list, names]) => [list, new Set([...names, ...forwardHeaders])]),
    );
  }

  /** `sliceHeaders` never cross, in any spelling. Nor does a session id, which the MCP front end seals or opens. */
  pick(list: keyof typeof ALLOWED, received: ReceivedHeaders, sliceHeaders: ReadonlySet<string>): Headers {
    const allowed = this.#allowed.get(list);
    const picked: Headers = {};
    for (const name in received) {
      const value = allowed?.has(name) || isMcpHeader(name) ? received[name] : undefined;
      if (value === undefined) continue;
      const spelling = name.includes('_') ? name.replaceAll('_', '-') : name;
      if (spelling === 'mcp-session-id' || sliceHeaders.has(spelling)) continue;
      picked[name] = typeof value === 'string' ? value : value.join(', ');
    }
    return picked;
  }
}

/** For an answer that rows were taken out of. Any forwarded header could tell of those, so only paging goes on. */
export function withoutTotals({ link, ...others }: Headers): Headers {
  const isKept = (name: string) =>
    RESPONSE.includes(name) || isMcpHeader(name) || /\b(?:next|prev|cursor)\b/.test(name);
  const kept = Object.fromEntries(Object.entries(others).filter(([name]) => isKept(name)));
  const paging = new LinkHeader();
  try {
    for (const each of link ? LinkHeader.parse(link).refs : [])
      if (/^(?:next|prev|first)$/i.test(each.rel)) paging.set(each);
  } catch {
    return kept;
  }
  return paging.refs.length > 0 ? { ...kept, link: paging.toString() } : kept;
}

function isMcpHeader(name: string): boolean {
  return name.startsWith('mcp-');
}
