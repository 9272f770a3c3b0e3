import type { Policy, Rule } from '../../core/policy/policy.ts';

/** Every tool, prompt and resource of a policy. */
export function rulesOf({ tools, prompts, resources }: Policy): Rule[] {
  return [...tools.values(), ...prompts.values(), ...resources.map(({ rule }) => rule)];
}

/** Such as `tool fleet_show`. */
export function subjectOf({ kind, name }: Pick<Rule, 'kind' | 'name'>): string {
  return `${kind} ${name}`;
}
