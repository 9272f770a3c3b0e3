import { pathProblem } from '../../../core/policy/path-safety.ts';
import { type Policy, type Rule, rulesOf } from '../../../core/policy/policy.ts';
import { variablesOf } from '../../../core/request/required-names.ts';
import { quote, subjectOf } from '../wording.ts';
import type { Offer } from './offer.ts';

/** A place where the policy and the upstream do not agree. */
export interface Drift {
  readonly kind: 'not-in-policy' | 'not-offered' | 'argument-gone';
  readonly subject: string;
  readonly message: string;
}

/** Compares a policy with the upstream's MCP lists. */
export function listDrift(policy: Policy, offers: readonly Offer[]): Drift[] {
  const rules = new Map(rulesOf(policy).map((rule) => [subjectOf(rule), rule]));
  // A tool with routes may exist over plain HTTP alone.
  const accountedFor = new Set(policy.routes.map(({ rule }) => rule));
  const drift = offers.flatMap((offer) => {
    const rule = rules.get(subjectOf(offer));
    const covering = rule ? [rule] : templatesOver(offer, policy);
    for (const each of covering) accountedFor.add(each);
    if (covering.length === 0) return notInPolicy(subjectOf(offer));
    return rule ? goneArguments(rule, offer) : [];
  });
  const gone = [...rules.values()].filter((rule) => !accountedFor.has(rule));
  return [...drift, ...gone.map((rule) => notOffered(subjectOf(rule)))];
}

/** Compares a policy's routes with an OpenAPI document's operations. What parameters are called does not count. */
export function routeDrift(policy: Policy, offers: readonly Offer[]): Drift[] {
  const formOf = (route = '') => route.replace(/ +/, ' ').replace(/(?<!\\)[:*](?:"[^"]*"|[$\p{ID_Continue}]+)/gu, ':');
  const rules = new Map(policy.routes.map(({ route, rule }) => [formOf(route.text), rule]));
  const passed = new Set(policy.passthrough.map(({ route }) => formOf(route.text)));
  const offered = new Set(offers.map(({ route }) => formOf(route)));
  const drift = offers.flatMap((offer) => {
    const rule = rules.get(formOf(offer.route));
    if (rule) return goneArguments(rule, offer);
    return passed.has(formOf(offer.route)) ? [] : notInPolicy(`route ${offer.route}`);
  });
  const gone = policy.routes.filter(({ route }) => !offered.has(formOf(route.text)));
  return [...drift, ...gone.map(({ route }) => notOffered(`route ${route.text}`))];
}

function templatesOver({ kind, name }: Offer, { resources }: Policy): Rule[] {
  if (kind !== 'resource' || name.includes('{') || pathProblem(name)) return [];
  return resources.filter(({ template }) => template.match(name)).map(({ rule }) => rule);
}

/** A server ignores an argument that it no longer has, and with it the filter that the policy counts on. */
function goneArguments(rule: Rule, offer: Offer): Drift[] {
  if (rule.kind === 'resource') return [];
  const waiving = rule.watch.flatMap(({ unless }) => [...(unless?.keys() ?? [])]);
  const reliedOn = [rule.inject ?? [], rule.require.flatMap(variablesOf), [...rule.arguments.keys()], waiving].flat();
  return [...new Set(reliedOn)]
    .filter((name) => !offer.arguments.includes(name))
    .map((name) => ({
      kind: 'argument-gone',
      subject: subjectOf(rule),
      message: `the policy relies on the argument ${quote(name)}, which the upstream does not list`,
    }));
}

function notInPolicy(subject: string): Drift {
  return { kind: 'not-in-policy', subject, message: 'the upstream offers it and the policy does not, so it is denied' };
}

function notOffered(subject: string): Drift {
  return { kind: 'not-offered', subject, message: 'the policy names it and the upstream does not offer it' };
}
