// A message that belongs to no call is checked with every rule's keys, so one rule's keys reach beyond its calls.

import { type Policy, type Rule, rulesOf, type Watch } from '../../../core/policy/policy.ts';
import { likeText, quote, subjectOf } from '../wording.ts';
import { about, type Change, widens, without } from './change.ts';

export function compareSharedKeys(before: Policy, after: Policy): Change[] {
  const successors = new Map(rulesOf(after).map((rule) => [subjectOf(rule), rule]));
  const remaining = [...after.watch.map(watchedFor), ...rulesOf(after).flatMap(checksOf)];
  const watched = [...before.watch, ...rulesOf(before).flatMap(({ watch }) => watch)];
  return rulesOf(before).flatMap((old) => {
    const now = successors.get(subjectOf(old));
    const messages = now
      ? newForms(old, now, watched).map(
          (check) => `messages that belong to no call are now also ${check}, so a value of that form can pass`,
        )
      : without(new Set(checksOf(old)), remaining).map(
          (check) => `without it, messages that belong to no call are no longer ${check}`,
        );
    return about(subjectOf(old), messages.map(widens));
  });
}

/** The keys that a rule starts to watch, and that others watched only in other forms. */
function newForms(old: Rule, now: Rule, watched: readonly Watch[]): string[] {
  const gained = now.watch.filter(({ key }) => !old.watch.some((entry) => entry.key === key));
  return gained.flatMap((entry) => {
    const forms = watched.flatMap(({ key, like }) => (key === entry.key ? [like] : []));
    return forms.length > 0 && !forms.includes(entry.like) ? watchedFor(entry) : [];
  });
}

function checksOf({ watch, watchNames }: Rule): string[] {
  return [...watch.map(watchedFor), ...watchNames.map((key) => `checked for member names under ${quote(key)}`)];
}

function watchedFor({ key, like }: Watch): string {
  return `watched for ${quote(key)}${likeText(like)}`;
}
