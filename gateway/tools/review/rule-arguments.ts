// What a rule says of a call's arguments.

import { pathToRegexp } from 'path-to-regexp';
import { foldCase } from '../../core/fold-case.ts';
import type { Lookup, Policy, Rule } from '../../core/policy/policy.ts';
import type { Route } from '../../core/policy/route.ts';
import { argumentsOf } from '../../core/request/owner.ts';
import { variablesOf } from '../../core/request/required-names.ts';

export function routesOf(rule: Rule, { routes }: Policy): Route[] {
  return routes.flatMap((entry) => (entry.rule === rule ? entry.route : []));
}

/** The names of a route's parameters, in order. */
export function parametersOf({ path }: Route): string[] {
  return [...new Set(pathToRegexp(path).keys.map(({ name }) => name))];
}

/** A look-up and each `then` after it. */
export function stepsOf(lookup: Lookup): Lookup[] {
  return [lookup, ...(lookup.next ? stepsOf(lookup.next) : [])];
}

/** The arguments that need no listing in `accepts`. */
export function namedArguments(rule: Rule): string[] {
  const named = [rule.inject ?? [], rule.require.flatMap(variablesOf), [...rule.arguments.keys()]].flat();
  return [...new Set([...named, ...rule.owner.flatMap(argumentsOf)])];
}

/** Whether the argument is read as a name, or as a part of one. */
export function holdsName(rule: Rule, argument: string): boolean {
  const watched = rule.watch.flatMap((entry) => (entry.in === 'response' ? [] : entry.key));
  return [...watched, ...rule.require.flatMap(variablesOf)].map(foldCase).includes(foldCase(argument));
}

/** Whether anything in the rule looks at the argument's value. */
export function isChecked(rule: Rule, argument: string): boolean {
  const others = [...namedArguments(rule), ...rule.watchNames];
  return holdsName(rule, argument) || others.map(foldCase).includes(foldCase(argument));
}

/** Whether an entry of `accepts` admits all that `name` does, which may be such an entry too. */
export function admits(entry: string, name: string): boolean {
  return entry.endsWith('*') ? name.startsWith(entry.slice(0, -1)) : entry === name;
}

/** Whether a call may have any argument at all. */
export function acceptsAnything({ accepts }: Rule): boolean {
  return accepts?.includes('*') ?? true;
}

/** Whether the rule keeps rows apart itself, as it must for a server that knows nothing of tenants. */
export function fencesRows({ inject, owner, each }: Rule): boolean {
  return inject !== undefined || owner.length > 0 || each.length > 0;
}
