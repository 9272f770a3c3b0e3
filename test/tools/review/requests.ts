import { RoleGrants } from '../../../gateway/core/access/graph.ts';
import { parseGrant } from '../../../gateway/core/access/names.ts';
import { tenantPrincipal } from '../../../gateway/core/access/principal.ts';
import { Denial } from '../../../gateway/core/denial.ts';
import { Json } from '../../../gateway/core/json.ts';
import { Rulebook } from '../../../gateway/core/policy/rulebook.ts';
import { jsonArguments, pairArguments } from '../../../gateway/core/request/arguments.ts';
import { admitPassthrough, authorize } from '../../../gateway/core/request/authorize.ts';
import { walkText } from '../../../gateway/core/walker/walker.ts';

const DEPTH = 8;
const CALLERS = [
  ['a', 'alpha=admin'],
  ['b', 'alpha=admin'],
  ['c', '*'],
  ['a', '*'],
  ...['alpha', 'alpha=write gamma', 'alpha=admin gamma=write', '*'].map((streams) => ['a b', streams]),
];
const ARGUMENTS = [
  {},
  { slug: 'alpha' },
  { slug: 'beta' },
  { org: 'alpha' },
  { by: 'alpha' },
  { slug: { alpha: 1 } },
  { totals: { alpha: 1 } },
  { slug: 'alpha', totals: { beta: 1 } },
  ...['day', 'week'].flatMap((by) => ['alpha', 'beta'].map((org) => ({ slug: 'alpha', org, by }))),
];
const PATHS = ['/x/alpha', '/x/beta', '/X/beta', '/x/alpha/y', '/x/alpha%2Fy', '/y'];
const RESPONSES = [
  { slug: 'beta' },
  { row: { slug: 'beta' } },
  { other: { slug: 'beta' } },
  { org: 'beta' },
  { totals: { beta: 1 } },
];

const CALLS = [
  ...['t', 'u'].flatMap((tool) =>
    ARGUMENTS.map((values) => ({ tool, arguments: jsonArguments(Json.of(values)), label: JSON.stringify(values) })),
  ),
  ...PATHS.flatMap((path) =>
    ['', 'slug=alpha&org=alpha&by=day', 'slug.ne=alpha'].map((label) => ({
      path,
      arguments: pairArguments(label, 'query'),
      label,
    })),
  ),
  ...['r://x/alpha', 'r://x/beta', 'r://y'].map((uri) => ({ uri, arguments: [], label: '' })),
];

/** A request that the gateway's own rules deny under `before` and allow under `after`, if there is one among these. */
export function newlyAllowed(before, after) {
  const rulebooks = [before, after].map((policy) => new Rulebook(policy, DEPTH));
  for (const caller of CALLERS) {
    const [old, now] = rulebooks.map((rulebook) => ({ rulebook, principal: principalOf(rulebook.policy, caller) }));
    for (const call of CALLS) {
      const allowed = allowedResponses(now, call);
      const allowedBefore = allowed.length > 0 ? allowedResponses(old, call) : [];
      const response = allowed.find((each) => !allowedBefore.includes(each));
      if (response) return `${caller} calls ${call.tool ?? call.path ?? call.uri} ${call.label} and gets ${response}`;
    }
  }
  return undefined;
}

function principalOf(policy, [scope, streams]) {
  const binding = { tenant: 't', grants: streams.split(' ').map(parseGrant) };
  const grants = { version: 0, roles: new RoleGrants(), binding: () => binding };
  return tenantPrincipal({ issuer: 'i', subject: 's', classes: scope.split(' ') }, [], policy, grants);
}

function allowedResponses({ rulebook, principal }, { tool, path, uri, arguments: values }) {
  const all = [{}, ...RESPONSES].map((response) => JSON.stringify(response));
  const entries = path ? rulebook.passthrough('GET', path) : [];
  if (entries.length > 0 && entries.every(({ access }) => access === 'public')) return all;
  if (principal instanceof Denial) return [];
  if (entries.length > 0) return admitPassthrough(rulebook, principal, entries) instanceof Denial ? [] : all;

  let targets = path ? rulebook.route('GET', path) : rulebook.named('tool', tool);
  if (uri) targets = rulebook.resource(uri);
  const permit = authorize(rulebook, principal, { targets, arguments: values, carrier: path ? 'query' : 'json' });
  if (permit instanceof Denial) return [];
  const onName = (name) => (principal.slice.covers(name, 'read') ? undefined : new Denial('boundary-violation'));
  const passes = (text, use) =>
    use.rule.shadow ||
    !walkText(text, { rules: rulebook.watchlists.for(use, 'body'), maxDepth: DEPTH, side: 'response', onName });
  return all.filter((text) => permit.uses.every((use) => passes(text, use)));
}
