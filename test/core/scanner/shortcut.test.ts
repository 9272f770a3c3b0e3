import { expect, test } from 'vitest';
import { shortcutPattern } from '../../../gateway/core/scanner/shortcut.ts';
import { ALL_RULE_SETS, forManyDice } from '../walker/documents.ts';
import { DEFAULT_RULES } from './answers.ts';
import { expectNoKinder, isClean, OPTIONS, walkerDenial } from './readers.ts';

const embed = (text, times) => (times === 0 ? text : embed(`[${JSON.stringify(text)}]`, times - 1));

test.each([0, 1, 2])('inside %i strings it passes over a row up to its watched key', (embedding) => {
  const written = (text) => [...Array(embedding)].reduce((so) => JSON.stringify(so).slice(1, -1), text);
  const run = written('d":-1.5e+3,"a":"café \\"\\u00e9\\\\", "b": true,\n    "streamy":null,"c":""');
  const pattern = shortcutPattern(DEFAULT_RULES, embedding);
  const bytes = Buffer.from(run + written(',"slug":"beta"}'));
  expect(pattern.exec(bytes.toString('latin1'))[0]).toBe(Buffer.from(run).toString('latin1'));
});

test.each([0, 1, 2])('inside %i strings no byte of a row is judged more kindly than by the walker', (embedding) => {
  const row = '[{"z":10.5e1,"y":"x\\n\\u00e9","slxg":"beta", "w":"x{\\"slug\\":\\"beta\\"}","v":null}]';
  const text = embed(row, embedding);
  expect(isClean([text])).toBe(true);
  for (let at = 0; at < text.length; at++) {
    for (const byte of Buffer.from('\0\n "\\/{}[],:.-+01eugx\xff', 'latin1')) {
      const bytes = Buffer.from(text).fill(byte, at, at + 1);
      if (isClean([bytes])) expect(walkerDenial(bytes, OPTIONS), bytes.toString()).toBeUndefined();
    }
  }
});

test.each(['by', '$id', 'a+b', 'ids[]', '(', 'é'])('it stops at the watched key %s, of either kind', (key) => {
  const [some, none] = [new Set([key]), new Set<string>()];
  const row = (value) => [JSON.stringify([{ z: 1, [key]: value }])];
  expect(isClean(row('beta'), { rules: { keys: some, nameKeys: none, ignore: [] } })).toBe(false);
  expect(shortcutPattern({ keys: none, nameKeys: some, ignore: [] }, 0).exec(`z":1,"${key}":2}`)[0]).toBe('z":1');
});

test('a number that a chunk cuts in two is read whole', () => {
  expect(isClean(['[{"z":1,"y":2', '3}]'])).toBe(true);
});

test('rows of any keys and values, damaged and split anywhere, are judged no more kindly', async () => {
  let clean = 0;
  await forManyDice(2500, (dice) => {
    const lines = dice.below(8) === 0;
    const member = () => dice.member(dice.pick([':', ': ']));
    const row = () => `{${Array.from({ length: 2 + dice.below(4) }, member).join(dice.pick([',', ', ', ',\n  ']))}}`;
    let text = dice.pick([`[${row()},${row()}]`, `{"by":${row()}}`, `{"a":{"rows":${row()}}}`]);
    for (let level = dice.below(3); level >= 0; level--) {
      if (dice.below(5) === 0) text = dice.damage(text);
      if (level > 0) text = `[${dice.quote(text)}]`;
    }
    if (dice.below(5) === 0) text = text.replace(/\\./g, (pair) => (pair === '\\"' ? '\\u0022' : pair));
    if (expectNoKinder(dice, Buffer.from(text), { rules: dice.pick(ALL_RULE_SETS), maxDepth: 64, lines })) clean++;
  });
  expect(clean).toBeGreaterThan(600);
});
