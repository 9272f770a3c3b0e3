import type { Principal } from '../access/principal.ts';
import type { Rule } from '../policy/policy.ts';
import type { Rulebook } from '../policy/rulebook.ts';
import type { Claim } from '../request/authorize.ts';
import type { WalkRules } from '../walker/options.ts';

/** What one answer is held to. */
export interface Inspection {
  readonly rulebook: Rulebook;
  readonly principal: Principal;
  /** One for each rule that the request fell under. The answer must pass them all. */
  readonly walks: readonly { readonly rules: WalkRules; readonly shadow: boolean }[];
  /** The same rules, where they have `each`. */
  readonly rows: readonly Pick<Rule, 'each' | 'shadow'>[];
  /** The caller holds `*` with no scope, so no row is foreign. */
  readonly unrestricted: boolean;
  /** A body that is not JSON, or a redirect, may leave. */
  readonly opaque: boolean;
  /** What tells that a thing does not exist. */
  readonly notFound: { readonly statuses: readonly number[]; readonly errorTexts: readonly string[] };
}

/** Watches nothing: a walk under it only proves the JSON well formed, and outlines it. */
export const SYNTAX_ONLY = [
  { rules: { keys: new Set<string>(), nameKeys: new Set<string>(), ignore: [] }, shadow: false },
];

export function inspectionOf(
  rulebook: Rulebook,
  principal: Principal,
  { uses }: Claim,
  surface: 'body' | 'message',
): Inspection {
  const { watchlists } = rulebook;
  if (principal.slice.coversEverything('read')) {
    return {
      rulebook,
      principal,
      walks: SYNTAX_ONLY,
      rows: [],
      unrestricted: true,
      opaque: true,
      notFound: { statuses: [], errorTexts: [] },
    };
  }
  return {
    rulebook,
    principal,
    walks:
      uses.length > 0
        ? uses.map((use) => ({ rules: watchlists.for(use, surface), shadow: use.rule.shadow }))
        : [{ rules: watchlists.for(undefined, surface), shadow: false }],
    rows: uses.flatMap(({ rule }) => (rule.each.length > 0 ? rule : [])),
    unrestricted: false,
    opaque: uses.length > 0 && uses.every(({ rule }) => rule.opaque),
    notFound:
      uses.length === 1 && uses[0]
        ? uses[0].rule.notFound
        : {
            statuses: uses.flatMap(({ rule }) => rule.notFound.statuses),
            errorTexts: uses.flatMap(({ rule }) => rule.notFound.errorTexts),
          },
  };
}
