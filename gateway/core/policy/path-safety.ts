import { decoded } from './escapes.ts';

/** `..;` counts because servlet containers cut a segment at its `;`. */
const DOT_SEGMENT = /(?:^|[/:])\.\.?(?:$|[/;?#])/;

/** Each reading is matched against every route. */
const MAX_READINGS = 16;

const PLAIN_PATH = /^[\w/-]*$/;

/**
 * Says why a path or resource URI could mean one thing here and another to the upstream, if it could. The
 * structural escapes are decoded a second time, for the server behind a proxy that has decoded them once.
 */
export function pathProblem(raw: string): string | undefined {
  if (PLAIN_PATH.test(raw)) return undefined;
  const plain = decoded(raw)?.replace(/%(?:2e|2f|5c)/gi, decodeURIComponent);
  if (plain === undefined) return 'a bad percent escape';
  if (plain.includes('\\')) return 'a backslash';
  if (/\p{Cc}/u.test(plain) || raw !== raw.trim()) return 'a control character or outer white space';
  if (DOT_SEGMENT.test(plain)) return 'a dot segment';
  return readingsOf(raw).length > MAX_READINGS ? 'a mix of ";", "%2F" and "//" with too many readings' : undefined;
}

/** What a server, or a proxy before it, may do to a path before it routes it. */
const HABITS: readonly ((path: string) => string)[] = [
  (path) => path.replace(/;[^/]*/g, ''),
  (path) => path.replace(/%2f/gi, '/'),
  (path) => path.replace(/%3b|%25(?=2f)/gi, decodeURIComponent),
  (path) => path.replace(/(^[^/]+:\/+)|\/{2,}/g, (_, scheme?: string) => scheme ?? '/'),
];

/** A safe path or URI, and the others that servers may take it for when they route it. */
export function readingsOf(path: string): string[] {
  if (!/%2f|%252f|%3b|;|\/\//i.test(path)) return [path];
  const readings = new Set([path]);
  // The loop also visits what it adds, so the habits combine in every order.
  for (const reading of readings) {
    if (readings.size > MAX_READINGS) break;
    for (const habit of HABITS) readings.add(habit(reading));
  }
  return [...readings];
}
