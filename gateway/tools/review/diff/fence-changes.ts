// Changes to the keys that fence a server which knows nothing of tenants.

import { pointerOf } from '../../../core/pointer.ts';
import type { Owner } from '../../../core/policy/policy.ts';
import { admits } from '../rule-arguments.ts';
import { injectionText, lookupText, placeText, quote, quoteAll, rowsText } from '../wording.ts';
import { canonical, type Finding, narrows, neutral, sameBut, widens, without } from './change.ts';
import type { EachMeaning, RuleMeaning } from './meaning.ts';
import { notImplied, turnsOnNaming } from './watch-changes.ts';

export function compareAccepts({ accepts: old }: RuleMeaning, { accepts: now }: RuleMeaning): Finding[] {
  if (!now) return [widens('no longer has "accepts", so a call may have any argument')];
  if (!old) {
    if (now.has('*')) return [neutral('now has "accepts", but "*" admits any argument')];
    return [narrows(now.size > 0 ? `now accepts no argument but ${quoteAll(now)}` : 'now accepts no argument')];
  }
  const beyond = (names: Set<string>, others: Set<string>) =>
    [...names].filter((name) => ![...others].some((entry) => admits(entry, name)));
  return [
    ...beyond(now, old).map((name) => widens(`now accepts the argument ${quote(name)}`)),
    ...beyond(old, now).map((name) => narrows(`no longer accepts the argument ${quote(name)}`)),
  ];
}

export function compareOwner(before: RuleMeaning, after: RuleMeaning): Finding[] {
  const twinIn = ({ owner }: RuleMeaning, entry: Owner) =>
    [...owner].find((other) => sameBut('optional', entry, other));
  const lost = without(before.owner, after.owner).flatMap((entry) => {
    if (!twinIn(after, entry)) return widens(`no longer asks whose row it is, at ${lookupText(entry)}`);
    return entry.optional ? [] : widens(`a call without the argument now skips the look-up at ${lookupText(entry)}`);
  });
  const gained = without(after.owner, before.owner).flatMap((entry) => {
    if (twinIn(before, entry)) {
      return entry.optional ? [] : narrows(`a call can no longer skip the look-up at ${lookupText(entry)}`);
    }
    const message = `now asks whose row it is, at ${lookupText(entry)}`;
    if (!turnsOnNaming(before)) return narrows(message);
    return widens(`${message}, so a call that names no stream, denied before, is allowed on its own row`);
  });
  return [...lost, ...gained];
}

export function compareEach(before: RuleMeaning, after: RuleMeaning): Finding[] {
  const places = new Map([...before.each, ...after.each].map((entry) => [placeOf(entry), entry]));
  const changes = [...places].flatMap(([place, entry]) => {
    const [old, now] = [fateAt(place, before), fateAt(place, after)];
    if (old === now) return [];
    const check = `${rowsText(entry)} to the name at ${placeText(entry.at, entry.like)}`;
    const rows = quote(pointerOf(entry.row));
    if (now === 'unchecked') return widens(`no longer holds ${check}`);
    if (old === 'dropped') return narrows(`a foreign row at ${rows} now denies the answer`);
    return [
      ...(old === 'unchecked' ? [narrows(`now holds ${check}`)] : []),
      ...(now === 'dropped' ? [widens(`now drops foreign rows at ${rows}, so an answer that they denied passes`)] : []),
    ];
  });
  const removedBy = ({ each }: RuleMeaning) => new Set([...each].flatMap(({ remove }) => [...remove].map(pointerOf)));
  return [
    ...changes,
    ...without(removedBy(before), removedBy(after)).map((path) =>
      widens(`no longer removes ${quote(path)} from answers`),
    ),
    ...without(removedBy(after), removedBy(before)).map((path) =>
      widens(`now removes ${quote(path)} from answers, so a foreign name there no longer denies them`),
    ),
  ];
}

function placeOf({ drop, remove, ...place }: EachMeaning): string {
  return canonical(place);
}

/** What becomes of a row with a foreign name at this place. One entry that denies outweighs any that drop. */
function fateAt(place: string, { each }: RuleMeaning): 'unchecked' | 'dropped' | 'denied' {
  const entries = [...each].filter((entry) => placeOf(entry) === place);
  if (entries.length === 0) return 'unchecked';
  return entries.every(({ drop }) => drop) ? 'dropped' : 'denied';
}

/** Only the server knows what it makes of a filter, so no change to one is known to be safe. */
export function compareInjection({ injection: old }: RuleMeaning, { injection: now }: RuleMeaning): Finding[] {
  if (!now) return old ? [widens(`no longer sends ${injectionText(old)}`)] : [];
  const instead = old ? ` in place of ${injectionText(old)}` : '';
  return [widens(`now sends ${injectionText(now)}${instead}, and relies on the server to narrow by it`)];
}

/** A parameter refuses an escaped slash unless it is checked, as a name may have one. */
export function compareSlashes(before: RuleMeaning, after: RuleMeaning): Finding[] {
  const gained = notImplied(after.slashed, before.slashed);
  const lost = notImplied(before.slashed, after.slashed);
  return [
    ...gained.map(({ key }) => widens(`now checks the path parameter ${quote(key)}, so it may hold "%2F"`)),
    ...lost.map(({ key }) => narrows(`now refuses "%2F" where the path parameter ${quote(key)} is not checked`)),
  ];
}
