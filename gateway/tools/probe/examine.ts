import { inspectionOf } from '../../core/answer/inspection.ts';
import type { Denial, Detail } from '../../core/denial.ts';
import type { WalkOptions } from '../../core/walker/options.ts';
import { walkText } from '../../core/walker/walker.ts';
import type { Called, Tap } from './calls.ts';
import { type Sighting, sightingsIn } from './sightings.ts';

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
