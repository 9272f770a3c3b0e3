import type { Principal } from '../access/principal.ts';
import type { Checked, ProtocolKey } from '../answer/checked.ts';
import type { Inspection } from '../answer/inspection.ts';
import { Denial } from '../denial.ts';
import { pointerOf, valuesAt } from '../pointer.ts';
import { pathProblem } from '../policy/path-safety.ts';
import type { Steps } from '../policy/policy.ts';
import type { Rulebook } from '../policy/rulebook.ts';
import { authorize, inputOf } from '../request/authorize.ts';

/** Where a result's member embeds or links a resource. */
const URIS: readonly (readonly [ProtocolKey, Steps])[] = [
  ['contents', ['*', 'uri']],
  ...[['uri'], ['resource', 'uri']].flatMap((steps) => [
    ['content', ['*', ...steps]] as const,
    ['messages', ['*', 'content', ...steps]] as const,
    // A finished task holds its call's result one level down.
    ['result', ['content', '*', ...steps]] as const,
  ]),
];

/** The denial for a resource in a result that the policy knows and the caller may not read, if there is one. */
export function foreignResource(
  message: Checked,
  under: 'result' | 'params',
  { rulebook, principal }: Inspection,
): Denial | undefined {
  if (rulebook.policy.resources.length === 0 || principal.slice.coversEverything('read')) return undefined;
  const texts = new Map(
    [...new Set(URIS.map(([key]) => key))].map((key) => [key, message.member(under, key)?.raw ?? '']),
  );
  for (const [key, steps] of URIS) {
    const text = texts.get(key) ?? '';
    // Most results hold no such key, in either spelling, and need no second reading.
    for (const { string: slug } of /"uri"|\\u007[25]|\\u0069/.test(text) ? valuesAt(text, steps) : []) {
      if (slug === undefined || !isForeign(rulebook, principal, slug)) continue;
      const detail = { key: 'uri', path: pointerOf([under, key, ...steps]), slug };
      return new Denial(key === 'contents' ? 'boundary-violation' : 'foreign-resource', detail);
    }
  }
  return undefined;
}

function isForeign(rulebook: Rulebook, principal: Principal, uri: string): boolean {
  const schemeOf = (text: string) => text.split(':', 1)[0]?.toLowerCase();
  // It cannot be matched safely, so it could be any resource of its scheme.
  if (pathProblem(uri))
    return rulebook.policy.resources.some(({ rule }) => schemeOf(rule.name) === schemeOf(uri.trim()));
  const targets = rulebook.resource(uri.replace(/#.*/s, ''), 'loosely');
  return targets.length > 0 && authorize(rulebook, principal, inputOf(targets)) instanceof Denial;
}
