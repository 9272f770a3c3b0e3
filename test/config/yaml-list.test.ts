import fc from 'fast-check';
import { afterAll, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { z } from 'zod';
import { openYamlFile } from '../../gateway/config/yaml-file.ts';
import { openYamlList } from '../../gateway/config/yaml-list.ts';
import { runs } from '../support/fuzz.ts';
import { Site } from '../support/site.ts';

const site = new Site();
afterAll(() => site.close());

const schema = z.array(z.strictObject({ name: z.string(), list: z.array(z.string()).optional() }));
const SHARED = [['a', 'b'], ['007']];
const entries = fc.array(
  fc.record(
    { name: fc.constantFrom('a', 'null', '- x', 'one\n- two', 'x, y]', '# z'), list: fc.constantFrom(...SHARED) },
    { requiredKeys: ['name'], noNullPrototype: true },
  ),
  { minLength: 3, maxLength: 10 },
);
// A list that two entries share is written as an anchor and an alias.
const spelling = fc.constantFrom(
  (list) => stringify(list),
  (list) => `# tenants\n---\n${stringify(list).replace(/^- /gm, '\n# next\n- ')}...\n`,
  (list) => stringify(list).replace(/^/gm, '  '),
  (list) => stringify(list, { collectionStyle: 'flow' }),
  (list) => list.map((entry) => `- ${JSON.stringify(entry)} # note\n`).join(''),
  (list) => JSON.stringify(list),
  (list) => `\ufeff${JSON.stringify(list, undefined, 2).replaceAll('\n', '\r\n')}`,
);
const slip = fc.tuple(
  fc.noBias(fc.nat(10_000)),
  fc.nat(2),
  fc.constantFrom('', ',', ':', ' ', '\n', '- ', '[', ']', '}', '"', '#', '&a1 ', '*a1', '? ', '\n---\n', '!!set '),
);

/** The entries with their lines, or else each problem that is not one of syntax. */
function outcome(open) {
  try {
    const { data, lineOf } = open(site.path('list.yaml'), schema);
    return data.map((entry, index) => ({
      entry,
      lines: [[], ['name'], ['list']].map((key) => lineOf([index, ...key])),
    }));
  } catch (error) {
    if (!error.message.includes('list.yaml:')) throw error;
    return /not valid YAML|this alias/.test(error.message) ? 'unreadable' : error.message.split('\n').sort();
  }
}

test('a list reads in pieces as it does whole, however it is written or mistyped', () => {
  const slips = fc.array(slip, { maxLength: 2 });
  const property = fc.property(entries, spelling, slips, fc.integer({ min: 1, max: 3 }), (list, spell, made, size) => {
    let text = spell(list);
    for (const [place, cut, added] of made) {
      const at = place % text.length;
      text = text.slice(0, at) + added + text.slice(at + cut);
    }
    site.write('list.yaml', text);
    const inPieces = outcome((...asked) => openYamlList(...asked, size));
    expect(inPieces, text).toEqual(outcome(openYamlFile));
    if (made.length === 0) expect(inPieces.map(({ entry }) => entry)).toEqual(list);
  });
  fc.assert(property, runs(600));
});

test.each([stringify, JSON.stringify])('a long list is validated a hundred entries at a time', (spell) => {
  site.write('list.yaml', spell(Array.from({ length: 1000 }, (_, n) => ({ name: `n${n}` }))));
  const sizes = [];
  const watched = schema.refine((list) => sizes.push(list.length));
  expect(openYamlList(site.path('list.yaml'), watched).data).toHaveLength(1000);
  expect(Math.max(...sizes)).toBeLessThan(105);
});
