import fc from 'fast-check';
import { policySchema } from '../../../gateway/config/policy-schema.ts';

/** Policies over so few names that their rules keep meeting, and meet the requests of `requests.ts`. */

const some = (...values) => fc.subarray(values, { minLength: 1, maxLength: 2 });
const one = fc.constantFrom;
const rarely = (arbitrary) => fc.oneof({ arbitrary: fc.constant(undefined), weight: 4 }, arbitrary);

const classes = some('a', 'b');
const slice = one({ format: 'single' }, { format: 'list', all: 'any' }, { pattern: '^alpha$' }, { all: 'gamma' });

const COMMON_KEYS = {
  rows: one('upstream', 'arguments'),
  watch: some(
    'org',
    'slug.ne',
    { key: 'org', in: 'arguments' },
    { key: 'org', unless: { by: 'day' } },
    { key: 'org', unless: { by: ['day', 'week'] } },
    { key: 'slug', in: 'response' },
  ),
  watch_names: some('totals', 'slug'),
  ignore: some(...['/slug', '/*/slug', '/row/slug', '/org'].map((path) => ({ path, reason: 'r' }))),
  require: some('{org}', '{by}'),
  arguments: one({ by: 'day' }, { by: ['day', 'week'] }),
  slice,
  shadow: fc.boolean(),
};
const TOOL_KEYS = {
  ...COMMON_KEYS,
  needs: one('read', 'write', 'admin'),
  inject: one('org', 'slug'),
};

const routes = some('GET /x/:slug', 'GET /x/:org', 'GET /X/beta', 'GET /x/:id/y', 'GET /y');
const rule = (keys, more) =>
  fc.record({
    classes,
    ...more,
    ...Object.fromEntries(Object.entries(keys).map(([key, value]) => [key, rarely(value)])),
  });
const tool = rule(TOOL_KEYS, { routes: fc.option(routes, { nil: undefined }) });
const resource = rule(COMMON_KEYS, {});
const watch = some('slug', 'org', 'stream');
const passthrough = some(
  { route: 'GET /*rest', access: 'public' },
  { route: 'GET /y', access: 'all-streams' },
  { route: 'GET /x/:id', access: 'all-streams', classes: ['b'] },
);
const RESOURCES = ['r://x/{slug}', 'r://{+path}'];

const policy = fc.record({
  version: fc.constant(1),
  classes: fc.constant(['a', 'b']),
  watch: rarely(watch),
  slice: rarely(slice),
  tools: fc.record({ t: tool, u: tool }),
  resources: fc.record(Object.fromEntries(RESOURCES.map((uri) => [uri, rarely(resource)]))),
  passthrough: rarely(passthrough),
});

const keysAt = (path, keys) => Object.entries(keys).map(([key, value]) => [[...path, key], value]);
const PLACES = [
  ...keysAt([], { watch, slice, passthrough, classes: fc.constant(['a', 'b', 'c']) }),
  ...keysAt(['tools'], { t: tool, u: tool }),
  ...['t', 'u'].flatMap((name) => keysAt(['tools', name], { ...TOOL_KEYS, classes, routes })),
  ...RESOURCES.map((uri) => [['resources', uri], resource]),
];

function edited(written = {}, [[key, ...rest], value]) {
  return { ...written, [key]: rest.length > 0 ? edited(written[key], [rest, value]) : value };
}

/** Pairs of valid policies that differ by one or two edits. */
function pairsOf(start, places) {
  const edit = fc.oneof(
    ...places.map(([path, value]) => fc.tuple(fc.constant(path), fc.option(value, { nil: undefined, freq: 3 }))),
  );
  return fc
    .tuple(start, fc.array(edit, { minLength: 1, maxLength: 2 }))
    .map(([before, list]) => JSON.parse(JSON.stringify([before, list.reduce((at, each) => edited(at, each), before)])))
    .filter((pair) => pair.every((written) => policySchema.safeParse(written).success));
}

export const edits = pairsOf(policy, PLACES);

const owner = { get: '/rows/{id}', at: '/org' };
const each = { row: '/rows/*', at: '/org' };
const fenceWatch = some(
  'org',
  'id',
  { key: 'id', unless: { q: 'x' } },
  { key: 'org', like: 'o/{name}' },
  { key: 'org', like: '{name}/*' },
  { key: 'org', like: 'o/{name}', in: 'response' },
);
const FENCE_KEYS = {
  needs: one('read', 'write'),
  rows: one('upstream', 'arguments'),
  watch: fenceWatch,
  require: some('{org}', '{id}'),
  arguments: one({ q: 'x' }, { id: ['alpha', 'alpha/y'] }),
  accepts: fc.subarray(['q', 'org', 'id', 'o*', '*'], { maxLength: 3 }),
  owner: some(
    owner,
    { ...owner, optional: true },
    { ...owner, at: '/parent', like: 'o/{name}' },
    { get: '/rows/{id}/{q}', at: '/org', optional: true },
  ),
  each: some(
    each,
    { ...each, like: 'o/{name}' },
    { ...each, else: 'drop' },
    { ...each, else: 'drop', remove: ['/top'] },
    { ...each, at: '/team', else: 'drop' },
  ),
  ignore: some(
    ...['/top', '/top/org', '/*'].flatMap((path) => [true, false].map((whole) => ({ path, reason: 'r', whole }))),
  ),
  inject: one('org', { argument: 'org', as: 'integer' }, { argument: 'q', promql: 'org' }),
};
const fenced = fc.record({
  version: fc.constant(1),
  classes: fc.constant(['a']),
  watch: fc.oneof(fc.constant([]), fenceWatch),
  tools: fc.record({
    t: fc.record({
      classes: fc.constant(['a']),
      routes: fc.constant(['GET /x/:id']),
      ...Object.fromEntries(Object.entries(FENCE_KEYS).map(([key, value]) => [key, rarely(value)])),
      accepts: fc.option(FENCE_KEYS.accepts, { nil: undefined, freq: 2 }),
    }),
  }),
});

/** The same for one tool in front of a server that knows nothing of tenants, for `exchanges.ts`. */
export const fenceEdits = pairsOf(fenced, [
  ...keysAt([], { watch: fenceWatch }),
  ...keysAt(['tools', 't'], FENCE_KEYS),
]);
