import { posix } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { compilePolicy } from '../../gateway/config/policy-file.ts';
import { policySchema } from '../../gateway/config/policy-schema.ts';
import { Rejection } from '../../gateway/denial/rejection.ts';
import { readTarget } from '../../gateway/http/request-target.ts';
import { pathProblem } from '../../gateway/rules/path-safety.ts';
import { compileRoute } from '../../gateway/rules/route.ts';
import { Rulebook } from '../../gateway/rules/rulebook.ts';
import { compileUriTemplate } from '../../gateway/rules/uri-template.ts';
import { runs } from '../support/fuzz.ts';

const RUNS = runs(2000);
const WORDS = ['a', 'b', 'mcp'];
const NOISE = 'A %61 %41 %6dcp / . %2e %2F %2f %25 %252f %20 %C3%A9 %C3 % ;x : @'.split(' ');

const word = fc.constantFrom(...WORDS);
const noisy = fc.array(fc.constantFrom(...WORDS, ...NOISE), { maxLength: 2 }).map((parts) => parts.join(''));
const path = fc
  .array(fc.oneof(word, word, noisy), { minLength: 1, maxLength: 4 })
  .map((segments) => `/${segments.join('/')}`);
const safePath = path.filter((each) => !(readTarget(each) instanceof Rejection));

/** A pattern's segments: words and parameters, and perhaps a wildcard to end with. */
const shape = fc
  .tuple(fc.array(fc.oneof(word, fc.constant(':')), { maxLength: 2 }), fc.oneof(word, fc.constantFrom(':', '*')))
  .map((parts) => parts.flat().map((each, at) => (WORDS.includes(each) ? each : `${each}p${at}`)));
const routeOf = (segments) => `GET /${segments.join('/')}`;

/** The parameters of a path, still escaped, found one segment at a time. */
function plainMatch(segments, given) {
  const parts = given.slice(1).split('/');
  if (segments.at(-1).startsWith('*')) parts.push(parts.splice(segments.length - 1).join('/'));
  const fits = (each, at) => (WORDS.includes(each) ? each === parts[at] : parts[at] !== '');
  if (parts.length !== segments.length || !segments.every(fits)) return undefined;
  return segments.flatMap((each, at) => (WORDS.includes(each) ? [] : [[each.slice(1), parts[at]]]));
}

const decoded = (parameters) => parameters?.map(([name, value]) => [name, decodeURIComponent(value)]);

test('a route matches what a walk over its segments matches, and so does a URI template', () => {
  const property = fc.property(shape, safePath, (segments, given) => {
    const expected = decoded(plainMatch(segments, given));
    const route = compileRoute(routeOf(segments));
    expect(route.match(given)).toEqual(expected);
    if (expected) expect(route.matchLoosely(given)).toBeDefined();

    const variables = segments.map((each) => each.replace(/^:(.*)/, '{$1}').replace(/^\*(.*)/, '{+$1}'));
    const uri = `fleet://host${given}`;
    expect(pathProblem(uri)).toBeUndefined();
    expect(compileUriTemplate(`fleet://host/${variables.join('/')}`).match(uri)).toEqual(expected);
  });
  fc.assert(property, RUNS);
});

test("a path that a lenient server takes for a tool's, or for MCP, is never passed through", () => {
  const rulebooks = new Map();
  const rulebookFor = (route) => {
    const data = {
      version: 1,
      classes: ['any'],
      tools: { narrow: { classes: ['any'], routes: [route] } },
      passthrough: [{ route: 'GET /*all', access: 'public' }],
    };
    return new Rulebook(compilePolicy({ data: policySchema.parse(data), bytes: Buffer.alloc(0) }), 512);
  };
  const habits = fc.record({ cuts: fc.boolean(), splits: fc.boolean(), merges: fc.boolean(), trims: fc.boolean() });
  const served = (given, { cuts, splits, merges, trims }) => {
    const cut = cuts ? given.replace(/;[^/]*/g, '') : given;
    const plain = decodeURIComponent(splits ? cut : cut.replace(/%2f/gi, '%252f')).toLowerCase();
    const merged = merges ? posix.normalize(plain) : plain;
    return trims ? merged.replace(/(?<=.)\/$/, '') : merged;
  };
  let taken = 0;
  const toolShape = shape.filter((segments) => routeOf(segments) !== 'GET /mcp');
  const property = fc.property(toolShape, safePath, habits, (segments, given, server) => {
    const route = routeOf(segments);
    if (!rulebooks.has(route)) rulebooks.set(route, rulebookFor(route));
    const reading = served(given, server);
    if (reading !== '/mcp' && !plainMatch(segments, reading)) return;
    taken += 1;
    expect(rulebooks.get(route).passthrough('GET', given)).toEqual([]);
    if (reading === '/mcp') expect(rulebooks.get(route).route('GET', given)).toEqual([]);
  });
  fc.assert(property, RUNS);
  expect(taken).toBeGreaterThan(100);
});
