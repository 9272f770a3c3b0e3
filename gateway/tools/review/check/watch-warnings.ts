// Watched keys that check less than they seem to.

import { DEFAULT_WATCH } from '../../../config/policy-schema.ts';
import { pointerOf } from '../../../core/pointer.ts';
import type { Policy, Watch } from '../../../core/policy/policy.ts';
import { fencesRows } from '../rule-arguments.ts';
import { conditionOf, quote } from '../wording.ts';
import type { Reviewed, Warning } from './warning.ts';

/** A pointer, or a path with dots or brackets. A label such as `app.kubernetes.io/name` is neither. */
const PATH = /^\/|^[^/]+[.[][^/]+$|^[^.]+\/[^.]+$/;

export function* policyWatchWarnings({ watch, routes, resources }: Policy): Iterable<Warning> {
  const dropped = DEFAULT_WATCH.filter((key) => !watch.some((entry) => entry.key === key));
  const named = [
    ...routes.flatMap(({ route }) => route.parameters),
    ...resources.flatMap(({ template }) => template.variables),
  ];
  // The default keys mean nothing to a server that uses none of them. An empty list is judged rule by rule.
  const usesDefaults = dropped.length < DEFAULT_WATCH.length || named.some((name) => dropped.includes(name));
  if (watch.length > 0 && dropped.length > 0 && usesDefaults) {
    yield [['watch'], `this list replaces the default, and leaves out ${dropped.join(', ')}`];
  }
  yield* entryWarnings(watch);
}

/** What a rule inherits is said once, for the policy. */
export function* watchWarnings({ rule, written, policy }: Reviewed): Iterable<Warning> {
  const own = (written.watch ?? []).map((entry) => (typeof entry === 'string' ? entry : entry.key));
  const entries = rule.watch.filter(({ key }) => own.includes(key));
  yield* entryWarnings(entries, rule.inject);
  for (const key of rule.watchNames.filter((key) => PATH.test(key))) {
    yield [['watch_names'], `${neverMatches(key)}: write ${quote(stepsIn(key).at(-1) ?? key)}`];
  }
  if (rule.watch.length + rule.watchNames.length + rule.require.length > 0 || fencesRows(rule)) return;
  if (policy.isolated && rule.rows === 'upstream') return;
  yield rule.rows === 'arguments'
    ? [[], 'no key is watched, so no call can name a stream and all are denied: add "owner", "require" or "watch"']
    : [[], 'no key is watched, so nothing checks whose rows it returns: add "each", "owner", "require" or "watch"'];
}

function* entryWarnings(watch: readonly Watch[], injected?: string): Iterable<Warning> {
  for (const key of new Set(watch.map((entry) => entry.key))) {
    const entries = watch.filter((entry) => entry.key === key);
    const isWatchedIn = (side: string) => entries.some((entry) => entry.in === side || entry.in === 'both');
    // A query parameter may well be called "owner.login".
    if (PATH.test(key) && key !== injected && (isWatchedIn('response') || key.startsWith('/'))) {
      const steps = stepsIn(key);
      const cure = `watch ${quote(steps.at(-1) ?? key)}, or use "each" with "at: ${pointerOf(steps)}"`;
      yield [['watch'], `${neverMatches(key)}: ${cure}`];
    }
    for (const side of key === injected ? ['response'] : ['arguments', 'response']) {
      if (!isWatchedIn(side)) yield [['watch'], `${quote(key)} is not watched in the ${side}`];
    }
    for (const { unless } of entries) {
      if (unless) yield [['watch'], `${quote(key)} is not watched when ${conditionOf(unless)}`];
    }
  }
}

function neverMatches(key: string): string {
  return `${quote(key)} is read as one key, so it never matches as a path`;
}

function stepsIn(path: string): string[] {
  return path.split(/[/.[\]]/).filter((step) => step !== '' && step !== '$');
}
