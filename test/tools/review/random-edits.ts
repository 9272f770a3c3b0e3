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

const edit = fc.oneof(
  ...PLACES.map(([path, value]) => fc.tuple(fc.constant(path), fc.option(value, { nil: undefined, freq: 3 }))),
);

function edited(written = {}, [[key, ...rest], value]) {
  return { ...written, [key]: rest.length > 0 ? edited(written[key], [rest, value]) : value };
}

/** Pairs of valid policies that differ by one or two edits. */
export const edits = fc
  .tuple(policy, fc.array(edit, { minLength: 1, maxLength: 2 }))
  .map(([before, list]) => JSON.parse(JSON.stringify([before, list.reduce((at, each) => edited(at, each), before)])))
  .filter((pair) => pair.every((written) => policySchema.safeParse(written).success));
