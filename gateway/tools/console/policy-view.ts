import { z } from 'zod';
import { pointerOf } from '../../core/pointer.ts';
import { type Each, type Policy, type Rule, rulesOf, type Watch } from '../../core/policy/policy.ts';
import { checkPolicy } from '../review/warnings.ts';
import {
  conditionOf,
  injectionText,
  likeText,
  lookupText,
  placeText,
  quote,
  quoteAll,
  rowsText,
} from '../review/wording.ts';
import type { PolicyView, RuleView } from './api.ts';

/** The policy file as it is now, with the warnings of `policy check`. */
export function policyView(file: string): PolicyView {
  const { policy, warnings } = checkPolicy(file);
  const { hash, classes, guest } = policy;
  const rules = rulesOf(policy).map((rule): RuleView => {
    const { kind, name, classes, needs } = rule;
    const routes = policy.routes.filter((each) => each.rule === rule).map(({ route }) => route.text);
    const own = warnings.filter(({ path }) => path[0] === `${kind}s` && path[1] === name);
    const [watch, fences] = [watchedKeys(rule, policy), fencesOf(rule)];
    return { kind, name, classes, needs, rows: keptApartBy(rule), routes, watch, fences, exceptions: own.length };
  });
  const exceptions = warnings.map(({ line, path, message }) => ({ line, place: z.core.toDotPath(path), message }));
  return { file, hash, classes, guest, rules, exceptions };
}

function keptApartBy({ rows, owner, each, inject }: Rule): string {
  const ways = [
    owner.length > 0 && 'a look-up',
    inject !== undefined && 'a filter',
    each.some(({ drop }) => drop) && 'dropping rows',
  ];
  return ways.filter(Boolean).join(', ') || (rows === 'upstream' ? 'the upstream' : 'its arguments');
}

function fencesOf(rule: Rule): RuleView['fences'] {
  const lines = {
    accepts: rule.accepts ? [quoteAll(rule.accepts) || 'no other argument'] : [],
    owner: rule.owner.map(
      (entry) => `${lookupText(entry, String)}${entry.optional ? ', if the argument is given' : ''}`,
    ),
    each: rule.each.map(eachText),
    inject: rule.inject === undefined ? [] : [injectionText(rule, String)],
    require: rule.require.map(quote),
    arguments: [...rule.arguments].map((entry) => conditionOf(new Map([entry]))),
  };
  return Object.entries(lines).flatMap(([key, texts]) => texts.map((text) => ({ key, text })));
}

function eachText(entry: Each): string {
  const removed = entry.remove.length > 0 ? `, and ${quoteAll(entry.remove.map(pointerOf))} removed` : '';
  return `${placeText(entry.at, entry.like)} of ${rowsText(entry)}${entry.drop ? ', else it is dropped' : ''}${removed}`;
}

function watchedKeys(rule: Rule, policy: Policy): RuleView['watch'] {
  const keys = rule.watch.map((entry) => {
    const note = noteOn(entry, rule);
    return { key: entry.key, note, own: note !== '' || !policy.watch.some(({ key }) => key === entry.key) };
  });
  return [...keys, ...rule.watchNames.map((key) => ({ key, note: 'its member names', own: true }))];
}

function noteOn({ key, in: side, unless, like }: Watch, { inject }: Rule): string {
  const notes = [
    likeText(like).trim(),
    side !== 'both' && `in the ${side}`,
    unless && `unless ${conditionOf(unless)}`,
    key === inject && 'injected',
  ];
  return notes.filter(Boolean).join(', ');
}
