import { AND_BELOW, type WalkRules } from '../walker/options.ts';

/** All that the way down to a value says about it. Values with equal scopes share the automaton's states. */
export interface Scope {
  /** Strings and numbers here are names. */
  readonly values: boolean;
  /** The member names of an object here are names. */
  readonly members: boolean;
  /** They only hold a name, which is the walker's to find. */
  readonly like: boolean;
  /** What is left of each `ignore` path that has matched so far. */
  readonly ignore: WalkRules['ignore'];
  /** How many levels of the outline lie here or below: 1 is this value's extent, 2 adds its members', and so on. */
  readonly outline: number;
}

export function documentScope(rules: WalkRules): Scope {
  return { values: false, members: false, like: false, ignore: rules.ignore, outline: 3 };
}

/** The scope of a member's value. `key` is null for a key that no rule mentions. */
export function memberScope(object: Scope, key: string | null, rules: WalkRules): Scope {
  const rests = follow(object, key);
  const counts = key !== null && !rests.some((rest) => rest.length === 0 || rest[0] === AND_BELOW);
  return {
    values: counts && rules.keys.has(key),
    members: counts && rules.nameKeys.has(key),
    like: counts && rules.likes?.has(key) === true,
    ignore: rests.filter((rest) => rest.length > 0),
    outline: Math.max(object.outline - 1, 0),
  };
}

export function elementScope(array: Scope, index: number): Scope {
  const scope = { ...array, ignore: follow(array, String(index)).filter((rest) => rest.length > 0), outline: 0 };
  return isUnread(scope) ? { ...scope, values: false, members: false } : scope;
}

/** Whether the value lies at or under a path that is ignored whole. */
export function isUnread({ ignore }: Pick<Scope, 'ignore'>): boolean {
  return ignore.some(([step]) => step === AND_BELOW);
}

/** Counts elements only as far as an `ignore` path tells them apart, so that the later ones share their states. */
export function nextIndex(array: Scope, index: number): number {
  return array.ignore.some(([step]) => Number(step) >= index) ? index + 1 : index;
}

/** The keys that mean something in an object. */
export function notableKeys(object: Scope, rules: WalkRules): string[] {
  return [...rules.keys, ...rules.nameKeys, ...object.ignore.flatMap((steps) => steps.slice(0, 1))];
}

function follow({ ignore }: Scope, step: string | null): Scope['ignore'] {
  if (isUnread({ ignore })) return [[AND_BELOW]];
  return ignore.filter(([first]) => first === '*' || first === step).map((steps) => steps.slice(1));
}
