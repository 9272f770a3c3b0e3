import { pathProblem } from '../../../core/policy/path-safety.ts';
import { type Policy, type Rule, rulesOf } from '../../../core/policy/policy.ts';
import { compileRoute } from '../../../core/policy/route.ts';
import { fill } from '../../../core/request/required-names.ts';
import { parametersOf, routesOf, stepsOf } from '../rule-arguments.ts';
import { quote, subjectOf } from '../wording.ts';
import { argumentDrift, lookupArgumentDrift } from './argument-drift.ts';
import type { Offer } from './offer.ts';

/** A place where the policy and the upstream do not agree. `argument-open` is only worth a note. */
export interface Drift {
  readonly kind: 'not-in-policy' | 'not-offered' | 'argument-gone' | 'argument-added' | 'argument-open';
  readonly subject: string;
  readonly message: string;
}

/** Compares a policy with the upstream's MCP lists. Only a `wanted` offer can be missing from it. */
export function listDrift(policy: Policy, offers: readonly Offer[], wanted: readonly Offer[]): Drift[] {
  const rules = new Map(rulesOf(policy).map((rule) => [subjectOf(rule), rule]));
  // A tool with routes may exist over plain HTTP alone.
  const accountedFor = new Set(policy.routes.map(({ rule }) => rule));
  const asked = rulesOf(policy).flatMap(asksOf);
  const drift = offers.flatMap((offer) => {
    const rule = rules.get(subjectOf(offer));
    const covering = rule ? [rule] : templatesOver(offer, policy);
    for (const each of covering) accountedFor.add(each);
    if (rule) return argumentDrift(rule, [offer]);
    const isLookup = offer.kind === 'tool' && asked.some((ask) => 'tool' in ask && ask.tool === offer.name);
    return covering.length === 0 && !isLookup && wanted.includes(offer) ? notInPolicy(subjectOf(offer)) : [];
  });
  const gone = [...rules.values()].filter((rule) => !accountedFor.has(rule));
  const tools = new Map(offers.filter(({ kind }) => kind === 'tool').map((offer) => [offer.name, offer]));
  const lookups = rulesOf(policy).flatMap((rule) => [
    ...asksOf(rule).flatMap((ask) => ('tool' in ask && !tools.has(ask.tool) ? lookupGone(rule, ask.tool) : [])),
    ...lookupArgumentDrift(rule, tools),
  ]);
  return [...drift, ...gone.map((rule) => notOffered(subjectOf(rule))), ...lookups];
}

/** The same for its routes and an OpenAPI document's operations. What parameters are called does not count. */
export function routeDrift(policy: Policy, offers: readonly Offer[], wanted: readonly Offer[]): Drift[] {
  const formOf = (route = '') => route.replace(/ +/, ' ').replace(/(?<!\\)[:*](?:"[^"]*"|[$\p{ID_Continue}]+)/gu, ':');
  const declared = new Set([...policy.routes, ...policy.passthrough].map(({ route }) => formOf(route.text)));
  const offered = new Map(offers.map((offer) => [formOf(offer.route), offer]));
  const missing = wanted.filter(({ route }) => !declared.has(formOf(route)));
  const gone = policy.routes.filter(({ route }) => !offered.has(formOf(route.text)));
  const reads = offers.flatMap(({ route }) => (route?.startsWith('GET ') ? compileRoute(route) : []));
  const isOffered = (get: string) => {
    const path = fill(get, () => 'x').replace(/\?.*/, '');
    return reads.some((read) => 'match' in read && read.match(path));
  };
  const ofRules = [...policy.tools.values()].flatMap((rule) => {
    const own = routesOf(rule, policy).flatMap((route) => {
      const offer = offered.get(formOf(route.text));
      const inPath = parametersOf(route);
      return offer ? { ...offer, arguments: [...offer.arguments, ...inPath] } : [];
    });
    const lost = asksOf(rule).flatMap((ask) =>
      'get' in ask && !isOffered(ask.get) ? lookupGone(rule, `GET ${ask.get}`) : [],
    );
    return [...argumentDrift(rule, own), ...lost];
  });
  return [
    ...missing.map(({ route }) => notInPolicy(`route ${route}`)),
    ...gone.map(({ route }) => notOffered(`route ${route.text}`)),
    ...ofRules,
  ];
}

function asksOf({ owner }: Rule) {
  return owner.flatMap(stepsOf).map(({ ask }) => ask);
}

function templatesOver({ kind, name }: Offer, { resources }: Policy): Rule[] {
  if (kind !== 'resource' || name.includes('{') || pathProblem(name)) return [];
  return resources.filter(({ template }) => template.match(name)).map(({ rule }) => rule);
}

function notInPolicy(subject: string): Drift {
  return { kind: 'not-in-policy', subject, message: 'the upstream offers it and the policy does not, so it is denied' };
}

function notOffered(subject: string): Drift {
  return { kind: 'not-offered', subject, message: 'the policy names it and the upstream does not offer it' };
}

function lookupGone(rule: Rule, asked: string): Drift {
  const message = `"owner" asks ${quote(asked)}, which the upstream does not offer`;
  return { kind: 'not-offered', subject: subjectOf(rule), message };
}
