// Where a rule and the upstream disagree about arguments.

import { Json } from '../../../core/json.ts';
import type { Rule } from '../../../core/policy/policy.ts';
import { argumentsOf } from '../../../core/request/owner.ts';
import { looksLikeTenant, reachOf } from '../name-hints.ts';
import { acceptsAnything, fencesRows, isChecked, namedArguments, stepsOf } from '../rule-arguments.ts';
import { quote, quoteAll, subjectOf } from '../wording.ts';
import type { Drift } from './drift.ts';
import type { Offer } from './offer.ts';

/** `offers` are all that the rule stands for, each with the parameters of its route as the policy names them. */
export function argumentDrift(rule: Rule, offers: readonly Offer[]): Drift[] {
  if (rule.kind === 'resource' || offers.length === 0) return [];
  return [...goneArguments(rule, offers), ...openArguments(rule, offers)];
}

/** The same for the tools that a rule's `owner` calls. */
export function lookupArgumentDrift(rule: Rule, tools: ReadonlyMap<string, Offer>): Drift[] {
  return rule.owner.flatMap(stepsOf).flatMap(({ ask }) => {
    if ('get' in ask) return [];
    const listed = tools.get(ask.tool)?.arguments;
    const gone = [...Json.ofChecked(ask.arguments).members.keys()].filter((name) => listed && !listed.includes(name));
    return gone.map((name) => argumentGone(rule, `"owner" passes ${quote(ask.tool)} the argument ${quote(name)}`));
  });
}

/** A server ignores an argument that it no longer has, and with it the filter that the policy counts on. */
function goneArguments(rule: Rule, offers: readonly Offer[]): Drift[] {
  const waiving = rule.watch.flatMap(({ unless }) => [...(unless?.keys() ?? [])]);
  const always = [...namedArguments({ ...rule, owner: rule.owner.filter(({ optional }) => !optional) }), ...waiving];
  const isMissing = (name: string) => (offer: Offer) => !offer.arguments.includes(name);
  const gone = [
    ...always.filter((name) => offers.some(isMissing(name))),
    ...rule.owner.flatMap(argumentsOf).filter((name) => offers.every(isMissing(name))),
  ];
  return [...new Set(gone)].map((name) => argumentGone(rule, `the policy relies on the argument ${quote(name)}`));
}

function argumentGone(rule: Rule, use: string): Drift {
  return { kind: 'argument-gone', subject: subjectOf(rule), message: `${use}, which the upstream does not list` };
}

/**
 * Without `accepts`, a policy has no record of which arguments were reviewed, so any that it does not name may be new.
 * That matters where arguments are the fence, or where the name is alarming. Elsewhere the server narrows.
 */
function openArguments(rule: Rule, offers: readonly Offer[]): Drift[] {
  if (!acceptsAnything(rule)) return [];
  const waiving = rule.watch.flatMap(({ unless }) => [...(unless?.keys() ?? [])]);
  const taken = new Set(offers.flatMap(({ takes }) => takes));
  const open = [...taken].filter((name) => !isChecked(rule, name) && !waiving.includes(name));
  if (open.length === 0) return [];
  const matters =
    fencesRows(rule) || rule.require.length > 0 || open.some((name) => reachOf(name) || looksLikeTenant(name));
  const message = `the upstream takes ${quoteAll(open)}, which the policy lets through unnamed: list what is safe in "accepts"`;
  return [{ kind: matters ? 'argument-added' : 'argument-open', subject: subjectOf(rule), message }];
}
