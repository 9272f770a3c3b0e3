/** `..;` counts because servlet containers cut a segment at its `;`. */
const DOT_SEGMENT = /(?:^|[/:])\.\.?(?:$|[/;?#])/;

const PLAIN_PATH = /^[\w/-]*$/;

/**
 * Says why a path or resource URI could mean one thing here and another to the upstream, if it could. The
 * structural escapes are decoded a second time, for the server behind a proxy that has decoded them once.
 */
export function pathProblem(raw: string): string | undefined {
  if (PLAIN_PATH.test(raw)) return undefined;
  let decoded: string;
  try {
    decoded = decodeURIComponent(raw).replace(/%(?:2e|2f|5c)/gi, decodeURIComponent);
  } catch {
    return 'a bad percent escape';
  }
  if (decoded.includes('\\')) return 'a backslash';
  if (/\p{Cc}/u.test(decoded) || raw !== raw.trim()) return 'a control character or outer white space';
  return DOT_SEGMENT.test(decoded) ? 'a dot segment' : undefined;
}

/** A safe path, and the other paths that servers may take it for when they route it. */
export function readingsOf(path: string): string[] {
  if (!/%2f|;|\/\//i.test(path)) return [path];
  const merged = (text: string) => text.replace(/\/{2,}/g, '/');
  const spellings = [path, path.replace(/;[^/]*/g, '')].flatMap((each) => [each, each.replace(/%2f/gi, '/')]);
  return [...new Set(spellings.flatMap((each) => [each, merged(each)]))];
}
