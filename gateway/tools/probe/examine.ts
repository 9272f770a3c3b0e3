import { inspectionOf } from '../../core/answer/inspection.ts';
import type { Denial, Detail } from '../../core/denial.ts';
import { walkText } from '../../core/walker/walker.ts';
import type { Released } from './calls.ts';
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

/** Takes what the boundary check found in an answer, and searches it for what the check misses. */
export function examine({ permit, surface, bodies, failure }: Released, isProbed: (name: string) => boolean): Findings {
  const own = new Set<string>();
  if (!permit) return { own, violations: [], sightings: [], failure };
  const { rulebook, principal, decision } = permit;
  const { maxDepth } = rulebook;
  const texts = bodies.map(({ chunks }) => new TextDecoder().decode(Buffer.concat(chunks)));
  // A key that the call's arguments waived is not known: a wrong waiver should show.
  const walks = inspectionOf(rulebook, principal, decision, surface).walks.map((walk) => walk.rules);
  const onName = (name: string) => void (principal.slice.covers(name, 'read') && own.add(name));
  for (const rules of walks) {
    for (const text of texts) walkText(text, { rules, maxDepth, lines: true, side: 'response', onName });
  }
  const known = {
    keys: new Set(walks.flatMap(({ keys }) => [...keys])),
    nameKeys: new Set(walks.flatMap(({ nameKeys }) => [...nameKeys])),
  };
  const sightings = texts.flatMap((text) => [...sightingsIn(text, { isProbed, known, maxDepth })]);
  return {
    own,
    violations: bodies.flatMap(({ violations }) => violations.map(({ detail }) => detail)),
    sightings,
    failure,
  };
}
