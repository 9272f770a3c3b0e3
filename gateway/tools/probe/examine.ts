import { Inspected } from '../../core/answer/inspected.ts';
import { type Inspection, inspectionOf, SYNTAX_ONLY } from '../../core/answer/inspection.ts';
import { JsonCheck } from '../../core/answer/json-check.ts';
import { hideNotFound } from '../../core/answer/not-found.ts';
import { Denial, type Detail } from '../../core/denial.ts';
import type { Rulebook } from '../../core/policy/rulebook.ts';
import { TELLING_STATUSES } from '../../proxy/http/plain-route.ts';
import { type Sighting, sightingsIn } from './sightings.ts';
import type { Prober, RawAnswer } from './way.ts';

/** What one answer showed. An error is examined too: it can name a stream as well as a result can. */
export interface Findings {
  /** The caller's own names under watched keys. */
  readonly own: Set<string>;
  readonly violations: Detail[];
  readonly sightings: Sighting[];
  /** Why the answer is not the tool's result. */
  failure: Denial | string | undefined;
}

/** Puts an answer through the boundary check, whatever `shadow` says, and then searches it for what the check misses. */
export async function examine(
  rulebook: Rulebook,
  { principal }: Prober,
  answer: RawAnswer,
  isProbed: (name: string) => boolean,
): Promise<Findings> {
  const { permit, surface, status, media, parts } = answer;
  const inspection = inspectionOf(rulebook, principal, permit, surface);
  const findings: Findings = { own: new Set(), violations: [], sightings: [], failure: undefined };
  // A key that the call's arguments waived is not known: a wrong waiver should show.
  const rules = inspection.walks.map((walk) => walk.rules);
  const known = {
    keys: new Set(rules.flatMap(({ keys }) => [...keys])),
    nameKeys: new Set(rules.flatMap(({ nameKeys }) => [...nameKeys])),
  };
  let unreadable: Denial | undefined;
  for (const part of parts.filter(({ length }) => length > 0)) {
    const text = new TextDecoder().decode(part);
    for (const sighting of sightingsIn(text, { isProbed, known, maxDepth: rulebook.maxDepth })) {
      findings.sightings.push(sighting);
    }
    try {
      const isProse = media === 'events' && inspection.opaque && !/^\s*[[{]/.test(text);
      if (media === 'other' || isProse) Inspected.opaque([part], inspection);
      else await check(part, inspection, media === 'json-lines', findings);
    } catch (thrown) {
      if (!(thrown instanceof Denial)) throw thrown;
      unreadable ??= thrown;
    }
  }
  const hidden = [...(surface === 'body' ? TELLING_STATUSES : []), ...inspection.notFound.statuses].includes(status);
  const notFound = hidden ? new Denial('not-found', { reason: `the upstream answered ${status}` }) : undefined;
  findings.failure = notFound ?? (unreadable?.cause === 'not-found' ? unreadable : (answer.error ?? unreadable));
  return findings;
}

async function check(part: Buffer, inspection: Inspection, lines: boolean, findings: Findings): Promise<void> {
  const { slice, maxDepth, walks } = inspection;
  const covers = (name: string) => {
    const isOwn = slice.covers(name, 'read');
    if (isOwn) findings.own.add(name);
    return isOwn;
  };
  const onViolation = ({ detail }: Denial) => findings.violations.push(detail);
  for (const { rules } of walks) {
    const checking = new JsonCheck({ rules, maxDepth, lines, covers, onViolation });
    const denial = (await checking.write(part)) ?? (await checking.end());
    if (denial) throw denial;
  }
  hideNotFound(await Inspected.json([part], { ...inspection, walks: SYNTAX_ONLY }, lines), inspection);
}
