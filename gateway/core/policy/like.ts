/** Servers cut a segment at `;`, and some trim blanks and quotes from a path. */
const DOT_SEGMENT = /(?:^|\/)[\s"']*\.\.?[\s"']*(?:$|[/;?#])/;
/** How many segments a `{+name}` before a final `/*` may have. */
const MAX_SEGMENTS = 32;
const MAX_DECODINGS = 3;

/**
 * The name in a value under a pattern such as `/data/{name}/*`, or nothing if the value does not fit. Where
 * `{+name}/*` can end at several places, it is the first name that `covers` takes.
 */
export function nameIn(value: string, like: string, covers: (name: string) => boolean): string | undefined {
  const [before = '', variable, tail = ''] = like.split(/(\{\+?name\})/);
  const hasRest = tail.endsWith('/*');
  const after = hasRest ? tail.slice(0, -2) : tail;
  const text = value.slice(before.length);
  if (!value.startsWith(before) || (hasRest && !staysBelow(text))) return undefined;
  const segments = hasRest ? text.split('/', MAX_SEGMENTS) : [text];
  const names = segments
    .map((_, index) => segments.slice(0, index + 1).join('/'))
    .filter((head) => head.length > after.length && head.endsWith(after))
    .map((head) => head.slice(0, head.length - after.length))
    .filter((name) => variable === '{+name}' || !name.includes('/'));
  return names.find(covers) ?? names[0];
}

/** Whether no server can read a way out of its folder into this text, raw or decoded. A lone `%` is no escape. */
function staysBelow(text: string, decodings = 0): boolean {
  const plain = text.normalize('NFKC');
  if (/[\\\p{Cc}]/u.test(plain) || DOT_SEGMENT.test(plain)) return false;
  const decoded = plain.replace(/(?:%[0-9a-f]{2})+/gi, (run) => Buffer.from(run.replaceAll('%', ''), 'hex').toString());
  return decoded === plain || (decodings < MAX_DECODINGS && staysBelow(decoded, decodings + 1));
}
