/** `widens`: some caller may do or see more, or less is checked. */
export type Effect = 'widens' | 'narrows' | 'neutral';

export interface Finding {
  readonly effect: Effect;
  readonly message: string;
}

/** One difference between two policies. */
export interface Change extends Finding {
  /** `policy`, or such as `tool fleet_show`. */
  readonly subject: string;
}

export const widens = (message: string): Finding => ({ effect: 'widens', message });
export const narrows = (message: string): Finding => ({ effect: 'narrows', message });
export const neutral = (message: string): Finding => ({ effect: 'neutral', message });

export function about(subject: string, findings: readonly Finding[]): Change[] {
  return findings.map((finding) => ({ ...finding, subject }));
}

/** For each field, what its change means. It is asked only when the field differs. */
export type Judges<T> = { readonly [Field in keyof T]?: (before: T, after: T) => Finding[] };

/**
 * Compares every field that the objects have. A difference that no judge explains is a widening, so a field added to
 * the policy later cannot slip through.
 */
export function compareFields<T extends object>(before: T, after: T, judges: Judges<T>, prefix = ''): Finding[] {
  const fields = Object.keys({ ...before, ...after }) as (keyof T & string)[];
  return fields.flatMap((field) => {
    const [old, now] = [canonical(before[field]), canonical(after[field])];
    if (old === now) return [];
    const findings = judges[field]?.(before, after) ?? [];
    if (findings.length > 0) return findings;
    return [widens(`${prefix}${field} changes from ${old} to ${now}, which is not known to be safe`)];
  });
}

/** Whether two objects differ in nothing but one field. */
export function sameBut<T extends object>(field: keyof T, a: T, b: T): boolean {
  return canonical({ ...a, [field]: undefined }) === canonical({ ...b, [field]: undefined });
}

/** The members of `set` that `other` lacks. */
export function without<T>(set: Iterable<T>, other: Iterable<T>): T[] {
  const present = new Set([...other].map(canonical));
  return [...set].filter((item) => !present.has(canonical(item)));
}

/** For a list of checks: dropping one widens, and adding one narrows. */
export function compareChecks<T>(before: Iterable<T>, after: Iterable<T>, check: (item: T) => string): Finding[] {
  return [
    ...without(before, after).map((item) => widens(`no longer ${check(item)}`)),
    ...without(after, before).map((item) => narrows(`now ${check(item)}`)),
  ];
}

export function compareFloors(before: { floorMs: number }, after: { floorMs: number }): Finding[] {
  const change = `the denial floor goes from ${before.floorMs} ms to ${after.floorMs} ms`;
  return [after.floorMs < before.floorMs ? widens(`${change}, so timing hides less`) : narrows(change)];
}

/** Equal for equal meanings: the order of a set or a map does not count. */
export function canonical(value: unknown): string {
  if (value === undefined) return 'nothing';
  if (value instanceof RegExp) return JSON.stringify(String(value));
  if (value instanceof Set) return `[${[...new Set([...value].map(canonical))].sort().join(', ')}]`;
  if (Array.isArray(value)) return `[${value.map(canonical).join(', ')}]`;
  if (typeof value !== 'object' || value === null) return JSON.stringify(value) ?? String(value);
  const members = value instanceof Map ? [...value] : Object.entries(value);
  const written = members.map(([key, member]) => `${canonical(key)}: ${canonical(member)}`);
  return `{${written.sort().join(', ')}}`;
}
