import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { pathProblem } from '../../../gateway/core/policy/path-safety.ts';
import { PathTree } from '../../../gateway/core/policy/path-tree.ts';
import { compileRoute } from '../../../gateway/core/policy/route.ts';
import { Rulebook } from '../../../gateway/core/policy/rulebook.ts';
import { compileUriTemplate } from '../../../gateway/core/policy/uri-template.ts';
import { atOnce } from '../../../gateway/core/work.ts';
import { runs } from '../../support/fuzz.ts';
import { rulebookOf } from '../../support/rules.ts';

const ANY = { classes: ['open'] };
const EMPTY = rulebookOf({}).policy;
const RULE = rulebookOf({ tools: { any: ANY } }).rule('tool', 'any');

/** Each row holds spellings that some server takes for the same text. */
const SPELLINGS = [
  ['a', 'A', '%61', 'a;v=1', 'a%3Bx', '/a'],
  ['ks', 'KS', '%E2%84%AA%C5%BF', '\u212a\u017f'],
  ['é', 'É', '%C3%A9', '%c3%89'],
  ['aς', 'Aσ', 'a%CE%A3', 'a%CF%82'],
  ['a/b', 'a%2Fb', 'a%2fb', 'a%252Fb', 'a//b', 'a;x%2Fb'],
  ['i', 'İ', '%C4%B1', '%49'],
  ['%25%3F', '%25%3f'],
  ['%7B%2A%7D', '%7b*%7d'],
];
/** A piece of a pattern as a route and as a template write it, and what a request may have there. */
const PIECES = [
  ...SPELLINGS.flatMap((row) => row.map((text) => [`/${text}`, `/${text}`, row.map((each) => `/${each}`)])),
  ...Array(8).fill(['/:p', '/{p}', ['/a', '/x', '/x%2Fy', '/x;y', '/%C3%A9', '/{']]),
  ...Array(4).fill(['/*p', '/{+p}', ['/a', '/x/y', '/a/b/', '//x']]),
  ['/x*p', '/x{p*}', ['/xa', '/X/y/z']],
  ['/v:p.json', '/v{p}.json', ['/v1.json', '/V1.JSON']],
  ['/:"p/q"', '/{p.q}', ['/x']],
  ['/aς:p', '/aς{p}', ['/aςb', '/A%CE%A3b']],
  ['/ßé:p', '/ßé{p}', ['/ßéb', '/%C3%9F%C3%89%C3%A9']],
  ['/a%25:p', '/a%{p}', ['/a%41', '/a%2541']],
  ['/a\\:b', '/a:b', ['/a:b', '/A%3Ab']],
  ['{/a}', '/a', ['', '/a', '/A']],
  ['{/:p{/b}}', '/{p}/b', ['', '/x', '/x/b']],
  ['{.json}', '.json', ['', '.json', '.JSON']],
  ['{;v=:p}', ';v={p}', ['', ';v=2']],
  ['/', '/', ['', '/', '//']],
];

const method = fc.constantFrom('GET', 'GET', 'HEAD', 'POST');
const pieces = fc.array(fc.constantFrom(...PIECES), { minLength: 1, maxLength: 3 });
const patterns = fc.array(fc.record({ method, pieces, query: fc.constantFrom('', '', '{?q}', '?q={q}') }), {
  minLength: 1,
  maxLength: 8,
});
const request = fc.record({
  method,
  choices: fc.array(fc.nat(), { minLength: 4, maxLength: 4 }),
  end: fc.constantFrom('', '', '', '/', ';x', '/a'),
  query: fc.constantFrom('', '', '?', '?q=1', '?q=a/b'),
});

/** Under a route for everything, a loose match of any other pattern shows in the result. */
function policyOf(shapes) {
  const written = (parts, column) => parts.map((piece, at) => piece[column].replace(/(?<=[:*{+])p/, `p${at}`)).join('');
  const sound = (compiled) => compiled.filter((each) => !each.problem);
  const routes = sound(shapes.map((each) => compileRoute(`${each.method} /x${written(each.pieces, 0)}`)));
  const templates = sound(shapes.map((each) => compileUriTemplate(`db://x${written(each.pieces, 1)}${each.query}`)));
  const ruled = (key) => (pattern, at) => ({ [key]: pattern, rule: { ...RULE, name: `${at} ${pattern.text}` } });
  const wide = ['GET', 'HEAD'].map((each) => compileRoute(`${each} /*all`));
  const passed = (list) => list.map((route) => ({ route, access: 'public', classes: [] }));
  return [
    {
      routes: [...routes, ...wide].map(ruled('route')),
      resources: [...templates, compileUriTemplate('db://{+all}{?q}')].map(ruled('template')),
    },
    { routes: routes.map(ruled('route')), passthrough: passed(wide) },
    { passthrough: passed([...routes, ...wide]) },
  ].map((parts) => ({ ...EMPTY, ...parts }));
}

/** The same rulebook with no tree: every pattern is a candidate for every request. */
const plain = vi.hoisted(() => ({ scans: false }));
vi.mock('../../../gateway/core/policy/path-tree.ts', async (original) => {
  const real = await original();
  class Chosen {
    constructor(entries, patternOf) {
      const tree = plain.scans ? { candidates: () => entries } : new real.PathTree(entries, patternOf);
      this.candidates = (text) => tree.candidates(text);
      this.fill = () => tree.fill();
    }
  }
  return { PathTree: Chosen };
});

function rulebookFor(policy, scans) {
  plain.scans = scans;
  const rulebook = new Rulebook(policy, 512);
  plain.scans = false;
  return rulebook;
}

test('a look-up through the tree finds what a scan of every pattern finds, in the same order', () => {
  const shown = (targets) => targets.map(({ rule, parameters }) => [rule.name, JSON.stringify(parameters)]);
  const overlaps = { route: 0, resource: 0, passthrough: 0 };
  const property = fc.property(patterns, fc.array(request, { minLength: 10 }), (shapes, requests) => {
    const [indexed, scanned] = [false, true].map((scans) => policyOf(shapes).map((each) => rulebookFor(each, scans)));
    for (const { method, choices, end, query } of requests) {
      const parts = shapes[choices[3] % shapes.length].pieces.map(([, , row], at) => row[choices[at] % row.length]);
      const text = `/x${parts.join('')}${end}`;
      if (pathProblem(text)) continue;
      const path = text.replace(/[^ -~]+/g, encodeURIComponent);
      const lookUp = ([ruled, shielded, passed]) => ({
        route: shown(ruled.route(method, path)),
        resource: shown(ruled.resource(`db:/${text}${query}`)),
        passthrough: passed.passthrough(method, path).map(({ route }) => route.text),
        shielded: shielded.passthrough(method, path).length,
      });
      const expected = lookUp(scanned);
      expect(lookUp(indexed)).toEqual(expected);
      for (const kind in overlaps) if (expected[kind].some((each) => !String(each).includes('all'))) overlaps[kind]++;
    }
  });
  fc.assert(property, runs(250));
  expect(Math.min(...Object.values(overlaps))).toBeGreaterThan(300);
}, 60_000);

const many = (make) => Array.from({ length: 300 }, (_, n) => make(n));

test.each([
  ['GET /api/r#/:id', '/API/r%37/1/'],
  ['GET /:org/r#', '/acme/r7;x'],
  ['GET /r#{.:format}', '/r7.json'],
  ['GET /api{/v1}/r#/*rest', '/api/v1/r7/a/b'],
  ['db://{slug}/r#{?page}', 'db://alpha/r7?page=1'],
  ['urn:r#:{id}', 'urn:r7:1'],
  ['db://r#/{+rest}', 'db://r7/a/b'],
])('of many patterns like %s, one is a candidate for %s', (shape, text) => {
  const compile = shape.startsWith('GET') ? compileRoute : compileUriTemplate;
  const all = many((n) => compile(shape.replace('#', n)));
  expect(new PathTree(all, (each) => each).candidates(text)).toEqual([all[7]]);
});

test("no look-up goes through the policy's lists", () => {
  const rulebook = rulebookOf({
    tools: { show: { ...ANY, routes: many((n) => `GET /r${n}`) } },
    resources: Object.fromEntries(many((n) => [`db://r${n}`, ANY])),
    passthrough: many((n) => ({ route: `GET /p${n}`, access: 'public' })),
  });
  atOnce(rulebook.prepared());
  for (const list of ['routes', 'resources', 'passthrough']) {
    Object.defineProperty(rulebook.policy[list], 0, { get: () => expect.unreachable(`${list} was scanned`) });
  }
  const found = [rulebook.route('GET', '/r7'), rulebook.resource('db://r7'), rulebook.passthrough('GET', '/p7')];
  expect(found.map((each) => each.length)).toEqual([1, 1, 1]);
  expect(rulebook.rule('resource', 'db://r7').name).toBe('db://r7');
});
