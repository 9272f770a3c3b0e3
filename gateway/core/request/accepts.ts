import { Denial } from '../denial.ts';
import type { Rule } from '../policy/policy.ts';
import { STEP_ITEMS, type Work } from '../work.ts';
import { type Argument, byElement } from './arguments.ts';
import { argumentsOf } from './owner.ts';
import { variablesOf } from './required-names.ts';

/** Whether a rule takes an argument of exactly this name. Over MCP it also takes its routes' `parameters`. */
export function isAccepted(rule: Rule, name: string, parameters: readonly string[]): boolean {
  const listed = (entry: string) => (entry.endsWith('*') ? name.startsWith(entry.slice(0, -1)) : name === entry);
  if (!rule.accepts || rule.accepts.some(listed) || name === rule.inject || rule.arguments.has(name)) return true;
  return [...parameters, ...rule.require.flatMap(variablesOf), ...rule.owner.flatMap(argumentsOf)].includes(name);
}

/** Denies the first argument that a rule with `accepts` does not take. */
export function* unaccepted(
  rule: Rule,
  given: readonly Argument[],
  parameters: readonly string[],
): Work<Denial | undefined> {
  let count = 0;
  for (const all of rule.accepts ? byElement(given) : []) {
    if (++count % STEP_ITEMS === 0) yield;
    for (const { name } of all) {
      if (!isAccepted(rule, name, parameters)) return notAccepted(name);
      if (++count % STEP_ITEMS === 0) yield;
    }
  }
  return undefined;
}

function notAccepted(key: string): Denial {
  return new Denial(
    'argument-not-accepted',
    key === '' ? { reason: 'the body holds a value that is no object' } : { key },
  );
}
