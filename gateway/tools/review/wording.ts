import type { Rule } from '../../core/policy/policy.ts';

export function quote(text: string): string {
  return JSON.stringify(text);
}

/** Such as `"group_by" is "model" or "day"`. */
export function conditionOf(values: ReadonlyMap<string, Iterable<string>>): string {
  return [...values].map(([name, listed]) => `${quote(name)} is ${[...listed].map(quote).join(' or ')}`).join(' and ');
}

/** Who holds all of `classes`. */
export function holdersOf(classes: Iterable<string>, guest?: string): string {
  const listed = [...classes];
  if (listed.length === 0) return 'tokens with any class';
  const guests = listed.every((name) => name === guest) ? ' (guests too)' : '';
  return `tokens with ${listed.map(quote).join(' and ')}${guests}`;
}

/** Such as `1 tool` or `2 tools`. */
export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

/** Such as `tool fleet_show`. */
export function subjectOf({ kind, name }: Pick<Rule, 'kind' | 'name'>): string {
  return `${kind} ${name}`;
}
