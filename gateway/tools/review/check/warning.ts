import type { RuleFile } from '../../../config/policy-schema.ts';
import type { Path } from '../../../config/problems.ts';
import type { Policy, Rule } from '../../../core/policy/policy.ts';
import type { Route } from '../../../core/policy/route.ts';

/** A rule's warning has a path that starts inside the rule. */
export type Warning = readonly [path: Path, message: string];

/** One rule, with what a warning may depend on. */
export interface Reviewed {
  readonly rule: Rule;
  /** As it is in the file, where a default and an inherited key are told from what its author wrote. */
  readonly written: Pick<RuleFile, 'rows' | 'watch'>;
  readonly routes: readonly Route[];
  readonly policy: Policy;
  /** Whether some rule of the policy fences rows itself, which shows that the server does not. */
  readonly serverIsBlind: boolean;
  /** The kinds of row that the policy's tools and routes speak of. */
  readonly nouns: ReadonlySet<string>;
}
