import { inspectionOf } from '../../core/answer/inspection.ts';
import type { Denial, Detail } from '../../core/denial.ts';
import { Json } from '../../core/json.ts';
import type { WalkOptions, WalkRules } from '../../core/walker/options.ts';
import { walkText } from '../../core/walker/walker.ts';
import type { Called, Tap } from './calls.ts';

/** What one answer showed. An error is examined too: it can name a stream as well as a result can. */
export interface Findings {
  /** The caller's own names under watched keys. */
  readonly own: ReadonlySet<string>;
  readonly violations: readonly Detail[];
  readonly sightings: readonly Sighting[];
  /** Why the answer is not the tool's result. */
  readonly failure: Denial | string | undefined;
}

/** Walks an answer to its end, as the boundary check would begin to, and searches it for what the check misses. */
export function examine(
  { exchanged, surface = 'body', failure }: Called,
  tap: Tap,
  isProbed: (name: string) => boolean,
): Findings {
  const findings = { own: new Set<string>(), violations: [] as Detail[], sightings: [], failure };
  if (!exchanged?.permit) return findings;
  const { rulebook, principal, decision } = exchanged.permit;
  const { maxDepth } = rulebook;
  const texts = tap.textsOf(exchanged.permit);
  // A key that the call's arguments waived is not known: a wrong waiver should show.
  const walks = inspectionOf(rulebook, principal, decision, surface).walks.map((walk) => walk.rules);
  const onName: WalkOptions['onName'] = (slug, where) =>
    void (principal.slice.covers(slug, 'read')
      ? findings.own.add(slug)
      : findings.violations.push({ ...where(), slug }));
  for (const rules of walks) {
    for (const text of texts) walkText(text, { rules, maxDepth, lines: true, side: 'response', onName });
  }
  const known = {
    keys: new Set(walks.flatMap(({ keys }) => [...keys])),
    nameKeys: new Set(walks.flatMap(({ nameKeys }) => [...nameKeys])),
  };
  return { ...findings, sightings: texts.flatMap((text) => [...sightingsIn(text, { isProbed, known, maxDepth })]) };
}

/** A place where one of the probed streams appears that the boundary check does not look at. */
export interface Sighting {
  readonly slug: string;
  readonly path: string;
  /** The policy key that would cover it. Nothing covers `text`. */
  readonly under: 'watch' | 'watch_names' | 'text';
  readonly key: string;
}

export interface Search {
  readonly isProbed: (name: string) => boolean;
  /** Keys that the policy already speaks of. Where it exempts one, a reviewer has said that it holds no stream. */
  readonly known: Pick<WalkRules, 'keys' | 'nameKeys'>;
  readonly maxDepth: number;
}

const WORD = /[\p{L}\p{Nd}](?:[\p{L}\p{Nd}\-_.@:+/]*[\p{L}\p{Nd}])?/gu;

/** Looks for the probed streams anywhere in an answer, be it JSON, JSON Lines or other text. */
export function* sightingsIn(text: string, search: Search, key = '', path = ''): Iterable<Sighting> {
  const documents = documentsIn(text, search.maxDepth);
  if (documents) {
    for (const document of documents) yield* sightingsUnder(document, search, key, path);
    return;
  }
  const slugs = new Set(Array.from(text.matchAll(WORD), ([word]) => word).filter(search.isProbed));
  for (const slug of slugs) yield { slug, path, under: 'text', key };
}

function documentsIn(text: string, maxDepth: number): Json[] | undefined {
  if (!/^\s*[[{]/.test(text)) return undefined;
  const whole = Json.parse(text, maxDepth);
  if (whole instanceof Json) return [whole];
  const lines = text.split('\n').flatMap((line) => (line.trim() ? Json.parse(line, maxDepth) : []));
  return lines.every((line) => line instanceof Json) ? lines : undefined;
}

function* sightingsUnder(value: Json, search: Search, key: string, path: string): Iterable<Sighting> {
  const { isProbed, known } = search;
  for (const [index, item] of value.items.entries()) yield* sightingsUnder(item, search, key, `${path}/${index}`);
  for (const [name, member] of value.members) {
    const at = `${path}/${name.replaceAll('~', '~0').replaceAll('/', '~1')}`;
    if (isProbed(name) && !known.nameKeys.has(key)) {
      yield { slug: name, path: at, under: key ? 'watch_names' : 'text', key };
    }
    yield* sightingsUnder(member, search, name, at);
  }
  const { scalar, string } = value;
  if (scalar !== undefined && isProbed(scalar)) {
    if (!known.keys.has(key)) yield { slug: scalar, path, under: key ? 'watch' : 'text', key };
  } else if (string) {
    // A payload's top level has no key: MCP's `text` cannot be watched, as it holds all of it.
    yield* sightingsIn(string, search, '', path);
  }
}
