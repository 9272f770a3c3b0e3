// Writes that can reach another tenant's row. Checking the answer comes too late for them.

import type { Rule } from '../../../core/policy/policy.ts';
import type { Route } from '../../../core/policy/route.ts';
import { hasVerb, looksLikeCollection, looksLikeId, looksLikeTenant, nounsOf } from '../name-hints.ts';
import { acceptsAnything, admits, holdsName, isChecked, parametersOf } from '../rule-arguments.ts';
import { quote, quoteAll } from '../wording.ts';
import type { Reviewed, Warning } from './warning.ts';

export function* writeWarnings(reviewed: Reviewed): Iterable<Warning> {
  const { rule, routes, policy } = reviewed;
  if (rule.needs === 'read') {
    for (const { text } of routes.filter(({ method }) => ['PUT', 'PATCH', 'DELETE'].includes(method))) {
      yield [['routes'], `${text} is open to callers who may only read: add "needs: write"`];
    }
    return;
  }
  if (rule.classes.every((name) => name === policy.guest)) {
    const cure = 'consider a class of its own';
    yield [['classes'], `a guest token is enough to ${rule.needs}, where its binding allows: ${cure}`];
  }
  if (policy.isolated) return;
  if (rule.rows === 'upstream' && rule.owner.every(({ optional }) => optional)) {
    const cure = 'unless the server keeps tenants apart, add "owner" or "require"';
    yield [
      ['rows'],
      `a call that changes data need not name a stream, and checking its answer comes too late: ${cure}`,
    ];
  }
  yield* byIdWarnings(reviewed);
  yield* handOverWarnings(reviewed);
  // `inject` and `rows: upstream` have warnings of their own.
  if (!rule.accepts && rule.inject === undefined && rule.rows === 'arguments' && creates(reviewed)) {
    const risk =
      'a caller can choose the new row\'s "id", and so overwrite another tenant\'s row or learn that it exists';
    yield [[], `${risk}: list the arguments in "accepts", without it`];
  }
}

/** A POST to a collection or, over MCP, a name such as `create_invoice`. `stream_create` is about a watched key. */
function creates({ rule, routes }: Reviewed): boolean {
  const isCollection = (route: Route) => parametersOf(route).length === 0 || looksLikeCollection(route.path);
  if (routes.length > 0) return routes.some((route) => route.method === 'POST' && isCollection(route));
  return hasVerb(rule.name, 'create') && !nounsOf(rule.name).some((noun) => holdsName(rule, noun));
}

function* byIdWarnings(reviewed: Reviewed): Iterable<Warning> {
  const { rule, routes } = reviewed;
  for (const route of routes) {
    const id = leadingParameter(route, rule);
    // One that looks like a tenant's name has a warning of its own.
    if (id === undefined || isChecked(rule, id) || looksLikeTenant(id)) continue;
    yield [['routes'], `${route.text} changes the row that ${quote(id)} picks, whoever owns it: add an "owner" for it`];
  }
  const ids = acceptedIds(reviewed);
  if (ids.length > 0) {
    yield [['accepts'], `${quoteAll(ids)} can pick another tenant's row: add an "owner" that asks whose it is`];
  }
  if (routes.length === 0 && changesUnknownRow(rule)) {
    const cure = 'add "owner", or "require" if an argument names the tenant';
    yield [[], `by its name it changes a row, and nothing asks whose row that is: ${cure}`];
  }
}

/** The parameter that picks the row. None if the path names a tenant, for the server then looks only among its rows. */
function leadingParameter(route: Route, rule: Rule): string | undefined {
  const names = parametersOf(route);
  const free = names.filter((name) => !rule.arguments.has(name));
  return free.some((name) => isChecked(rule, name)) ? undefined : free[0];
}

/** `id`, and such as `customer_id` where the policy knows of customers and the call is not held inside one tenant. */
function acceptedIds({ rule, routes, nouns }: Reviewed): string[] {
  const inPath = routes.flatMap(parametersOf);
  const isScoped = rule.require.length > 0 || inPath.some((name) => holdsName(rule, name));
  const unchecked = (rule.accepts ?? []).filter((name) => !isChecked(rule, name) && !inPath.includes(name));
  return unchecked.filter(looksLikeId).filter((name) => {
    const noun = nounsOf(name).at(-1);
    return noun === undefined || (!isScoped && nouns.has(noun));
  });
}

/** Over MCP, with no list of arguments, only the tool's name tells. `stream_delete` is about a watched key. */
function changesUnknownRow(rule: Rule): boolean {
  if (!acceptsAnything(rule) || rule.owner.length > 0 || rule.require.length > 0) return false;
  const isAboutTenant = nounsOf(rule.name).some((noun) => holdsName(rule, noun));
  return !isAboutTenant && (hasVerb(rule.name, 'change') || hasVerb(rule.name, 'delete'));
}

/** A look-up says whose row it is now, and nothing of whose it will be. */
function* handOverWarnings({ rule, routes }: Reviewed): Iterable<Warning> {
  const onlyDeletes =
    routes.length > 0 ? routes.every(({ method }) => method === 'DELETE') : hasVerb(rule.name, 'delete');
  if (onlyDeletes) return;
  const cures = new Map<string, string>();
  for (const { at, next } of rule.owner) {
    const keys = at.filter((step) => !/^(?:\*|\d+)$/.test(step));
    const key = keys.findLast((name) => rule.accepts?.some((entry) => admits(entry, name)) ?? true);
    if (key === undefined || keys.some((name) => isChecked(rule, name))) continue;
    cures.set(key, next ? 'add an optional "owner" that asks about it' : `add ${quote(keys.at(-1) ?? key)} to "watch"`);
  }
  for (const [key, cure] of cures) {
    const close = rule.accepts ? 'take it out of "accepts"' : 'add "accepts" without it';
    yield [['owner'], `a caller can set ${quote(key)}, and so hand its row to another tenant: ${close}, or ${cure}`];
  }
}
