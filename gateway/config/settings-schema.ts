import { isIPv4, isIPv6 } from 'node:net';
import { z } from 'zod';
import {
  checkedText,
  complain,
  headerName,
  oneOrMore,
  POINTER,
  POINTER_ADVICE,
  repeats,
  TRANSPORT_HEADERS,
  text,
} from './fields.ts';
import { type Address, LOCAL_ISSUER } from './settings.ts';

/** Letting one of these through would carry a credential across, or let an answer escape the check. */
const NEVER_FORWARDED = [
  ...TRANSPORT_HEADERS,
  'accept-encoding',
  'authorization',
  'cache-control',
  'content-encoding',
  'cookie',
  'range',
  'set-cookie',
  'x-estuary-scope-prefix',
  'x-scope-prefix',
  'x-scope-stream',
];

/** A timer set for longer fires at once. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Reads `HOST:PORT` or `[IPV6]:PORT`. */
export function parseAddress(address: string): Address | undefined {
  const [, ipv6, name, port] = /^(?:\[(.+)\]|([\w.-]+)):(\d{1,5})$/.exec(address) ?? [];
  const host = ipv6 && isIPv6(ipv6) ? ipv6 : name;
  return host && Number(port) <= 65535 ? { host, port: Number(port) } : undefined;
}

/** Tells a URL from a file's path. */
export function looksLikeUrl(location: string): boolean {
  return /^[a-z][a-z\d+.-]+:\/\//i.test(location);
}

function urlProblem(written: string, more?: (url: URL) => string | undefined): string | undefined {
  if (!/^https?:\/\/[^\s\\"]+$/i.test(written) || !URL.canParse(written))
    return 'must be a URL that starts with https:// or http://';
  const url = new URL(written);
  if (url.username || url.password) return 'must hold no user name or password: take them out';
  return more?.(url);
}

function originProblem(url: URL): string | undefined {
  if (url.href === `${url.origin}/` && !url.host.includes('*')) return undefined;
  return 'must be one origin, such as https://example.com:8443: take out any path, query or "*"';
}

export function isLoopback({ hostname }: URL): boolean {
  return hostname === 'localhost' || hostname === '[::1]' || (isIPv4(hostname) && hostname.startsWith('127.'));
}

function cleartextProblem(url: URL): string | undefined {
  return url.protocol === 'https:' || isLoopback(url)
    ? undefined
    : 'keys fetched over plain http can be forged: use https, or a "jwks" file';
}

const address = checkedText((value) =>
  parseAddress(value) ? undefined : 'write it as HOST:PORT, such as 127.0.0.1:8080 or "[::1]:8080"',
);
const origin = checkedText((value) => urlProblem(value, originProblem));
const milliseconds = z.int().min(0).max(LONGEST_TIMER_MS);
const timeout = z.int().min(1).max(LONGEST_TIMER_MS);
const bytes = z.int().min(1);
const claim = text.refine((name) => !name.startsWith('/') || POINTER.test(name), POINTER_ADVICE);

const issuerKeys = z.strictObject({
  local: z.literal(true).optional().describe('Trust "rowfence token mint", for trials. Takes no other key.'),
  issuer: text.optional().describe('Compared verbatim with "iss".'),
  subject_claim: oneOrMore(claim).optional().describe('The claim that picks the binding, or a list of them.'),
  jwks: checkedText((value) => (looksLikeUrl(value) ? urlProblem(value, cleartextProblem) : undefined))
    .min(1)
    .optional()
    .describe('The key set, as a file or a URL. Omitted: found by discovery.'),
  audience: z
    .union([oneOrMore(text), z.literal(false)])
    .optional()
    .describe('Default: "resource". May be false only together with "require".'),
  classes_claim: claim.optional().describe('Default: scope, else scp.'),
  class_prefix: z.string().optional().describe('Only classes that carry it count, with it removed.'),
  require: z
    .record(claim, oneOrMore(z.union([text, z.number(), z.boolean()])))
    .optional()
    .describe('Claims that must hold this value, or one of a list.'),
});

export type IssuerFile = z.output<typeof issuerKeys>;

function checkIssuer(entry: IssuerFile, context: z.RefinementCtx): void {
  if (entry.local) {
    for (const key of Object.keys(entry).filter((name) => name !== 'local')) {
      complain(context, [key], '"local: true" takes no other key: move this to an entry of its own');
    }
    return;
  }
  if (entry.subject_claim === undefined) {
    complain(
      context,
      ['subject_claim'],
      'is required: name the claim that picks the binding, such as sub or client_id',
    );
  }
  if (entry.audience === false && Object.keys(entry.require ?? {}).length === 0) {
    complain(context, ['audience'], 'false would accept tokens meant for any service: add "require" to pin a claim');
  }
  if (entry.issuer === undefined) complain(context, ['issuer'], 'is required: add it, or write "local: true"');
  else if (entry.issuer === LOCAL_ISSUER) complain(context, ['issuer'], 'this name is reserved: write "local: true"');
  else if (entry.jwks === undefined) {
    const problem = urlProblem(entry.issuer, cleartextProblem);
    if (problem) complain(context, ['issuer'], `with no "jwks", keys are discovered from it; ${problem}`);
  }
}

const issuers = z
  .array(
    issuerKeys
      .superRefine(checkIssuer)
      .meta({ if: { required: ['local'] }, else: { required: ['issuer', 'subject_claim'] } }),
  )
  .min(1)
  .superRefine((entries, context) => {
    for (const index of repeats(entries.map((entry) => (entry.local ? LOCAL_ISSUER : (entry.issuer ?? entry))))) {
      complain(context, [index], 'this issuer is listed twice: keep one entry');
    }
  });

const upstream = z.strictObject({
  url: origin.describe('An origin, and the Host sent. Paths are forwarded as they are.'),
  headers: z
    .record(
      headerName(TRANSPORT_HEADERS),
      z.string().regex(/^[\t\x20-\x7e]*$/, 'must be printable ASCII on one line: look for a line end after it'),
    )
    .superRefine((headers, context) => {
      const names = Object.keys(headers);
      for (const index of repeats(names.map((name) => name.toLowerCase()))) {
        complain(context, names.slice(index, index + 1), 'this header is already set in another letter case: keep one');
      }
    })
    .default({})
    .describe('Sent with every call, except on a public passthrough route.'),
  tls: z
    .strictObject({ ca: text.optional(), cert: text.optional(), key: text.optional() })
    .refine(({ cert, key }) => !cert === !key, 'a client certificate needs both "cert" and "key"')
    .default({})
    .describe('PEM files: a private CA, and a client certificate with its key.'),
});

const limits = z.strictObject({
  request_bytes: bytes.default(4_194_304).describe('The largest request body.'),
  response_bytes: bytes.default(67_108_864).describe('The largest answer or event, decompressed.'),
  buffered_bytes: bytes.default(536_870_912).describe('What all requests together may hold in memory.'),
  depth: z.int().min(1).max(1000).default(512).describe('The deepest nesting of JSON.'),
  upstream_timeout_ms: timeout.default(300_000).describe('How long the upstream may take to answer.'),
  request_timeout_ms: timeout.default(30_000).describe('How long a client may take to send its request.'),
});

/** `rowfence.yaml`, as it is written. */
export const settingsSchema = z
  .strictObject({
    listen: address.default('127.0.0.1:8080').describe('HOST:PORT for clients.'),
    admin: address.optional().describe('HOST:PORT for /healthz, /readyz and /metrics.'),
    tls: z
      .strictObject({ cert: text, key: text })
      .optional()
      .describe("PEM files: the listener's certificate and key."),
    resource: checkedText((value) =>
      urlProblem(value, () => (value.includes('#') ? 'must have no "#" part: take it out' : undefined)),
    ).describe('The public URL, and the default audience.'),
    policy: text.default('policy.yaml').describe('The policy file.'),
    state: text.default('.rowfence').describe('The folder of keys, bindings and the ledger.'),
    upstream: upstream.describe('The tool server.'),
    issuers: issuers.describe('Whose tokens are accepted.'),
    origins: z.array(origin).default([]).describe('Browser origins allowed (CORS).'),
    forward_headers: z
      .array(headerName(NEVER_FORWARDED))
      .default([])
      .describe('Request and response headers let through, beyond the allowlist.'),
    store: z
      .strictObject({
        url: z.string().regex(/^postgres(?:ql)?:\/\//, 'must start with postgres:// or postgresql://'),
        max_stale_ms: milliseconds.default(0).describe('How old the bindings that a request sees may be.'),
      })
      .optional()
      .describe('PostgreSQL for bindings and the ledger, shared by replicas.'),
    keys: z
      .strictObject({
        trusted: z.array(text).min(1).optional().describe('Public keys whose binding signatures count.'),
        seal: z
          .string()
          .min(32, 'must be at least 32 characters: make one with "openssl rand -base64 32"')
          .optional()
          .describe('The secret that replicas share for seals.'),
      })
      .default({})
      .describe('Default: those under state/keys.'),
    shutdown_grace_ms: milliseconds.default(25_000).describe('How long open requests get to finish at shutdown.'),
    limits: limits.prefault({}).describe('Sizes and times past which a request is refused.'),
  })
  .meta({ title: 'rowfence settings' });
