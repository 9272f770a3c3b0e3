import { Denial } from '../denial.ts';
import type { Rule } from '../policy/policy.ts';
import { type Argument, byElement } from './arguments.ts';
import { argumentsOf } from './owner.ts';
import { variablesOf } from './required-names.ts';

/** Whether a rule takes an argument of exactly this name. */
export function isAccepted(rule: Rule, name: string): boolean {
  const listed = (entry: string) => (entry.endsWith('*') ? name.startsWith(entry.slice(0, -1)) : name === entry);
  if (!rule.accepts || rule.accepts.some(listed) || name === rule.inject || rule.arguments.has(name)) return true;
  return [...rule.require.flatMap(variablesOf), ...rule.owner.flatMap(argumentsOf)].includes(name);
}

/** Denies the first argument that a rule with `accepts` does not take. */
export function unaccepted(rule: Rule, given: readonly Argument[]): Denial | undefined {
  if (!rule.accepts) return undefined;
  const names = new Set(byElement(given).flatMap((all) => all.map(({ name }) => name)));
  const key = [...names].find((name) => !isAccepted(rule, name));
  if (key === undefined) return undefined;
  return new Denial(
    'argument-not-accepted',
    key === '' ? { reason: 'the body holds a value that is no object' } : { key },
  );
}
