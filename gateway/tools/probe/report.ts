import { quote } from '../review/wording.ts';
import type { Report } from './probe.ts';
import { type Result, VERDICTS } from './result.ts';

/** One row for each result, and one more for each further thing to say about it. */
export function reportRows({ results }: Report): string[][] {
  const rows = results.flatMap((result) => {
    const [first = '', ...more] = remarksOn(result);
    return [[result.tool, result.via, result.verdict, first], ...more.map((remark) => ['', '', '', remark])];
  });
  return [['TOOL', 'VIA', 'VERDICT', 'DETAIL'], ...rows];
}

function remarksOn({ reason, uncrossed, leaks, add, mentions, shared }: Result): string[] {
  return [
    ...[reason ?? [], uncrossed ?? []].flat(),
    ...leaks.map(
      ({ as, slug, key, path, watched }) =>
        `${as} got ${quote(slug)} under ${watched ? '' : 'the unwatched key '}${quote(key)}, at ${path}`,
    ),
    ...shared.map(
      ({ as, owner, arguments: given }) => `${as} got the row that ${owner} gets for ${given}: add "owner" or "each"`,
    ),
    ...Object.entries(add).flatMap(([name, keys]) => (keys.length > 0 ? `add ${name}: ${JSON.stringify(keys)}` : [])),
    ...mentions.map(
      ({ as, slug, path }) =>
        `${as} got text that mentions ${quote(slug)}${path && `, at ${path}`}: no key can catch that`,
    ),
  ];
}

export function summaryLines({ results, skipped, no_mcp }: Report): string[] {
  const counts = VERDICTS.map(
    (verdict) => [verdict, results.filter((each) => each.verdict === verdict).length] as const,
  )
    .filter(([verdict, count]) => verdict !== 'fenced' || count > 0)
    .map(([verdict, count]) => `${verdict}: ${count}`);
  return [
    counts.join(', '),
    ...(skipped.length > 0 ? [`Skipped, as they need more than "read": ${skipped.join(', ')}`] : []),
    ...(no_mcp && results.some(({ via }) => via === 'mcp') ? [`Nothing was called over MCP: ${no_mcp}`] : []),
  ];
}
