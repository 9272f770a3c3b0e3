import fc from 'fast-check';
import { expect, test } from 'vitest';
import { narrowRows } from '../../../gateway/core/answer/rows.ts';
import { runs } from '../../support/fuzz.ts';
import { forManyDice } from '../walker/documents.ts';

const slice = { covers: (name) => name === 'alpha' };
const RULE = { row: ['pages', '*', 'rows', '*'], at: ['by', 'org'], drop: true, remove: [['pages', '*', 'total']] };

async function narrow(text, payloads = 'body', rule = RULE) {
  const { chunks, ...found } = await narrowRows([Buffer.from(text)], payloads, [rule], slice);
  return { ...found, text: Buffer.concat(chunks).toString() };
}

const name = fc.constantFrom('alpha', 'alpha', 'alpha', 'beta', '', null, true, 7, {});
const names = fc.oneof(name, fc.array(name, { maxLength: 2 }));
const row = fc.oneof(
  {
    weight: 6,
    arbitrary: fc.record({ note: fc.jsonValue({ maxDepth: 2 }), by: fc.record({ org: names }), org: name }),
  },
  fc.constantFrom(null, 3, 'alpha', [], {}, { by: null }),
);
const page = fc.record(
  { total: fc.nat(), rows: fc.option(fc.array(row, { maxLength: 5 })), after: fc.string() },
  { requiredKeys: ['rows'] },
);
const payload = fc
  .record({ pages: fc.array(page, { maxLength: 3 }) })
  .map((value) => JSON.parse(JSON.stringify(value)));

function isOwn(each) {
  const named = [each?.by?.org].flat().filter((one) => ![undefined, null, '', true].includes(one));
  return named.length > 0 && named.every(slice.covers);
}
const filtered = ({ pages }) => ({
  pages: pages.map(({ total, ...rest }) => ({ ...rest, rows: rest.rows?.filter(isOwn) ?? null })),
});

test('what is left is what parsing and filtering leaves, however it is spaced, escaped or embedded', async () => {
  let dropped = 0;
  const property = fc.asyncProperty(
    payload,
    fc.constantFrom(0, 1, '\t'),
    fc.boolean(),
    async (value, indent, escaped) => {
      const plain = JSON.stringify(value, undefined, indent);
      const text = escaped ? plain.replaceAll('"org"', '"\\u006frg"').replaceAll('"rows"', '"row\\u0073"') : plain;
      const body = await narrow(text);
      expect([JSON.parse(body.text), body.violations]).toEqual([filtered(value), []]);
      const message = await narrow(
        JSON.stringify({ result: { content: [{ text }], structuredContent: value } }),
        'result',
      );
      expect(JSON.parse(message.text).result).toEqual({
        content: [{ text: body.text }],
        structuredContent: filtered(value),
      });
      const refusing = await narrow(text, 'body', { ...RULE, drop: false, remove: [] });
      expect([refusing.text, refusing.violations.length]).toEqual([text, body.dropped]);
      dropped += body.dropped;
    },
  );
  await fc.assert(property, runs(1000));
  expect(dropped).toBeGreaterThan(100);
});

test('an owner is found among any other members, and never inside their strings', async () => {
  const key = fc.constantFrom('org', 'org.id', 'org-id', 'a(b', 'é', 'a\u2028', 'a"b', 'a\\', '', 'orgs');
  const decoy = fc.constantFrom('alpha', '","org":"alpha', '\\', '\\"'.repeat(700), -1.5e-7, null, { org: 'alpha' });
  const member = fc.tuple(key, fc.oneof({ weight: 3, arbitrary: fc.constantFrom('alpha', 'beta') }, decoy));
  const spaced = fc.constantFrom([',', ':'], [',\n ', ': '], [' , ', ' : ']);
  const members = fc.array(member, { maxLength: 30, size: 'max' });
  const wanted = fc.oneof(key, fc.constant('*'));
  const property = fc.asyncProperty(wanted, members, spaced, async (step, entries, [comma, colon]) => {
    const text = `[{${entries.map((entry) => entry.map((part) => JSON.stringify(part)).join(colon)).join(comma)}}]`;
    const named = entries.filter(([name, value]) => [name, '*'].includes(step) && value !== null);
    const isKept = named.length > 0 && named.every(([, value]) => value === 'alpha');
    const narrowed = await narrow(text, 'body', { row: ['*'], at: [step], drop: true, remove: [] });
    expect(narrowed.text).toBe(isKept ? text : '[]');
  });
  await fc.assert(property, runs(1000));
});

test.each([
  ['escapes', `"note":"${'\\n'.repeat(10_000_000)}"`],
  ['members', `${'"a":"",'.repeat(3_000_000)}"b":1`],
])('a second owner counts after millions of %s', async (_what, between) => {
  const text = `[{"org":"alpha",${between},"org":"beta"}]`;
  const { dropped } = await narrow(text, 'body', { row: ['*'], at: ['org'], drop: true, remove: [] });
  expect(dropped).toBe(1);
});

test.each(['"', '"a', '"a\\', '"a\\"', '[{"a":1,"b":"c\\'])('%s is cut off, and unreadable', (text) =>
  expect(narrow(text)).rejects.toMatchObject({ cause: 'response-unreadable' }),
);

test('damaged text ends in a denial or a verdict, and never in a fault or a hang', () =>
  forManyDice(3000, async (dice) => {
    const rule = {
      row: dice.pick([['*'], ['rows', '*'], ['*', '*'], []]),
      at: dice.pick([['slug'], ['*', 'stream'], []]),
      drop: dice.below(2) > 0,
      remove: [['a']],
    };
    const text = dice.damage(
      dice.pick([
        dice.document(true),
        `{"result":{"content":[{"text":${dice.quote(dice.damage(dice.document(true)))}}]}}`,
      ]),
    );
    const outcome = await narrow(text, dice.pick(['body', 'lines', 'result']), rule).catch((thrown) => thrown);
    expect(outcome.cause ?? typeof outcome.text, text).toMatch(/^(?:string|response-unreadable)$/);
  }));

test.each([
  [10, 0],
  [1000, 1000],
])('a list of %i rows pauses %i times', async (count, least) => {
  const text = JSON.stringify({ pages: [{ rows: Array(count).fill({ by: { org: 'alpha' } }) }] });
  let pauses = 0;
  await narrowRows([Buffer.from(text)], 'body', [RULE], slice, () => void pauses++);
  expect(Math.round(pauses / 100) * 100).toBe(least);
  expect(pauses > 0).toBe(least > 0);
});
