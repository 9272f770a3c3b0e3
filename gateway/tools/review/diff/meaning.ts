import type { AllowedValues, Rule } from '../../../core/policy/policy.ts';
import { sameBut } from './change.ts';

export type ValueSets = ReadonlyMap<string, ReadonlySet<string>>;

/** A key watched on one side. */
export interface SideWatch {
  readonly key: string;
  readonly in: 'arguments' | 'response';
  readonly unless: ValueSets | undefined;
}

export type RuleMeaning = ReturnType<typeof meaningOf>;

/** A rule in a form where two ways to write the same thing are equal. Fields that it does not know are kept. */
export function meaningOf(rule: Rule) {
  const watches = rule.watch.flatMap((entry) =>
    (entry.in === 'both' ? (['arguments', 'response'] as const) : [entry.in]).map(
      (side): SideWatch => ({ ...entry, in: side, unless: entry.unless && valueSets(entry.unless) }),
    ),
  );
  const isRedundant = (entry: SideWatch) => watches.some((other) => implies(other, entry) && !implies(entry, other));
  const { statuses, errorTexts } = rule.notFound;
  return {
    ...rule,
    classes: new Set(rule.classes),
    watch: new Set(watches.filter((entry) => !isRedundant(entry))),
    watchNames: new Set(rule.watchNames),
    ignore: new Set(rule.ignore),
    notFound: { ...rule.notFound, statuses: new Set(statuses), errorTexts: new Set(errorTexts) },
    require: new Set(rule.require),
    arguments: valueSets(rule.arguments),
  };
}

/** Whether `strong` watches in every call in which `weak` does. */
export function implies(strong: SideWatch, weak: SideWatch): boolean {
  if (strong.key !== weak.key || !sameBut('unless', strong, weak)) return false;
  if (!strong.unless || !weak.unless) return !strong.unless;
  return [...weak.unless].every(([name, values]) => {
    const waiving = strong.unless?.get(name);
    return waiving !== undefined && [...waiving].every((value) => values.has(value));
  });
}

function valueSets(allowed: AllowedValues): ValueSets {
  return new Map([...allowed].map(([name, values]) => [name, new Set(values)]));
}
