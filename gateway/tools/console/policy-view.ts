import { z } from 'zod';
import { type Policy, type Rule, rulesOf, type Watch } from '../../core/policy/policy.ts';
import { checkPolicy } from '../review/warnings.ts';
import { conditionOf } from '../review/wording.ts';
import type { PolicyView, RuleView } from './api.ts';

/** The policy file as it is now, with the warnings of `policy check`. */
export function policyView(file: string): PolicyView {
  const { policy, warnings } = checkPolicy(file);
  const { hash, classes, guest } = policy;
  const rules = rulesOf(policy).map((rule): RuleView => {
    const { kind, name, classes, needs, rows } = rule;
    const routes = policy.routes.filter((each) => each.rule === rule).map(({ route }) => route.text);
    const own = warnings.filter(({ path }) => path[0] === `${kind}s` && path[1] === name);
    return { kind, name, classes, needs, rows, routes, watch: watchedKeys(rule, policy), exceptions: own.length };
  });
  const exceptions = warnings.map(({ line, path, message }) => ({ line, place: z.core.toDotPath(path), message }));
  return { file, hash, classes, guest, rules, exceptions };
}

function watchedKeys(rule: Rule, policy: Policy): RuleView['watch'] {
  const keys = rule.watch.map((entry) => {
    const note = noteOn(entry, rule);
    return { key: entry.key, note, own: note !== '' || !policy.watch.some(({ key }) => key === entry.key) };
  });
  return [...keys, ...rule.watchNames.map((key) => ({ key, note: 'its member names', own: true }))];
}

function noteOn({ key, in: side, unless }: Watch, { inject }: Rule): string {
  const notes = [
    side !== 'both' && `in the ${side}`,
    unless && `unless ${conditionOf(unless)}`,
    key === inject && 'injected',
  ];
  return notes.filter(Boolean).join(', ');
}
