import { type Cause, Denial } from '../../core/denial.ts';
import type { Prober } from './calls.ts';
import type { Findings } from './examine.ts';
import type { Report } from './probe.ts';

export const VERDICTS = ['narrowed', 'leaks', 'blind', 'not-called'] as const;

interface Place {
  /** The stream that the call was made as. */
  readonly as: string;
  readonly slug: string;
  readonly path: string;
}

/** What all the calls of one tool, made over MCP or on one route, showed. */
export interface Result {
  readonly tool: string;
  /** `mcp`, or a route. */
  readonly via: string;
  readonly verdict: (typeof VERDICTS)[number];
  /** Why it is blind or was not called, or what a narrowed verdict leaves open. */
  readonly reason: string | undefined;
  /** The cause for which the gateway would deny a call or its answer, if it would. */
  readonly cause: Cause | undefined;
  /** The first foreign name under each key. The gateway would let through one that is not `watched`. */
  readonly leaks: readonly (Place & { readonly key: string; readonly watched: boolean })[];
  /** What to add to the tool's entry in the policy. */
  readonly add: { readonly watch: readonly string[]; readonly watch_names: readonly string[] };
  /** Another probed stream in prose or an export. It may be a leak, or just a word; no policy can catch it. */
  readonly mentions: readonly Place[];
}

export interface Attempt extends Findings {
  readonly prober: Prober;
}

export function resultOf(tool: string, via: string, attempts: readonly Attempt[]): Result {
  const sightings = attempts.flatMap(({ prober, sightings }) =>
    sightings.map((each) => ({ ...each, as: prober.stream, own: prober.principal.slice.covers(each.slug, 'read') })),
  );
  const foreign = sightings.filter(({ own }) => !own);
  const allLeaks = [
    ...attempts.flatMap(({ prober, violations }) =>
      violations.map(({ slug = '', key = '', path = '' }) => ({ as: prober.stream, slug, key, path, watched: true })),
    ),
    ...foreign
      .filter(({ under }) => under !== 'text')
      .map(({ as, slug, key, path }) => ({ as, slug, key, path, watched: false })),
  ];
  const leaks = firstOfEach(allLeaks, ({ key }) => key);
  const keysUnder = (wanted: string) => [
    ...new Set(sightings.flatMap(({ under, key }) => (under === wanted ? key : []))),
  ];
  const mentions = foreign.filter(({ under }) => under === 'text').map(({ as, slug, path }) => ({ as, slug, path }));
  const denial = attempts.map(({ failure }) => failure).find((failure) => failure instanceof Denial);
  return {
    tool,
    via,
    ...(leaks.length > 0 ? { verdict: 'leaks', reason: undefined } : verdictWithoutLeaks(attempts)),
    cause: leaks.some(({ watched }) => watched) ? 'boundary-violation' : denial?.cause,
    leaks,
    add: { watch: keysUnder('watch'), watch_names: keysUnder('watch_names') },
    mentions: firstOfEach(mentions, ({ as }) => as),
  };
}

function verdictWithoutLeaks(attempts: readonly Attempt[]): Pick<Result, 'verdict' | 'reason'> {
  // "Not found" is how a server that narrows answers a stream that asks for another's row, so long as one finds it.
  const someAnswered = attempts.some(({ failure }) => failure === undefined);
  const isHidden = ({ failure }: Attempt) => failure instanceof Denial && failure.cause === 'not-found';
  const failed = attempts.find((attempt) => attempt.failure !== undefined && !(someAnswered && isHidden(attempt)));
  if (failed?.failure) {
    const reason = describeFailure(failed.failure);
    return { verdict: 'not-called', reason: someAnswered ? `as ${failed.prober.stream}, ${reason}` : reason };
  }
  const seeing = new Set(attempts.flatMap(({ prober, own }) => (own.size > 0 ? prober.stream : [])));
  if (seeing.size === 0) return { verdict: 'blind', reason: 'no watched key named a stream' };
  const empty = attempts.find(({ prober }) => !seeing.has(prober.stream));
  return { verdict: 'narrowed', reason: empty && `${empty.prober.stream} got no rows of its own` };
}

export function describeFailure(failure: Denial | string): string {
  if (typeof failure === 'string') return failure;
  const { cause, detail } = failure;
  const facts = [detail.key, detail.slug, detail.reason].filter(Boolean).join(': ');
  if (cause === 'upstream-error' || cause === 'not-found') return facts;
  return `the gateway would deny it: ${cause}${facts && ` (${facts})`}`;
}

function firstOfEach<T>(all: readonly T[], keyOf: (item: T) => string): T[] {
  const firsts = new Map<string, T>();
  for (const item of all) if (!firsts.has(keyOf(item))) firsts.set(keyOf(item), item);
  return [...firsts.values()];
}

const quote = JSON.stringify;

/** One row for each result, and one more for each further thing to say about it. */
export function reportRows({ results }: Report): string[][] {
  const rows = results.flatMap((result) => {
    const [first = '', ...more] = remarksOn(result);
    return [[result.tool, result.via, result.verdict, first], ...more.map((remark) => ['', '', '', remark])];
  });
  return [['TOOL', 'VIA', 'VERDICT', 'DETAIL'], ...rows];
}

function remarksOn({ reason, leaks, add, mentions }: Result): string[] {
  return [
    ...(reason ? [reason] : []),
    ...leaks.map(
      ({ as, slug, key, path, watched }) =>
        `${as} got ${quote(slug)} under ${watched ? '' : 'the unwatched key '}${quote(key)}, at ${path}`,
    ),
    ...Object.entries(add).flatMap(([name, keys]) => (keys.length > 0 ? `add ${name}: ${quote(keys)}` : [])),
    ...mentions.map(
      ({ as, slug, path }) =>
        `${as} got text that mentions ${quote(slug)}${path && `, at ${path}`}: no key can catch that`,
    ),
  ];
}

export function summaryLines({ results, skipped, no_mcp }: Report): string[] {
  const counts = VERDICTS.map((verdict) => `${verdict}: ${results.filter((each) => each.verdict === verdict).length}`);
  return [
    counts.join(', '),
    ...(skipped.length > 0 ? [`Skipped, as they need more than "read": ${skipped.join(', ')}`] : []),
    ...(no_mcp ? [`Nothing was called over MCP: ${no_mcp}`] : []),
  ];
}
