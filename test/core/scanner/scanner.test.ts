import { describe, expect, test } from 'vitest';
import { automatonFor } from '../../../gateway/core/scanner/automaton.ts';
import { nextSpecial, viewOf } from '../../../gateway/core/scanner/bytes.ts';
import { ALL_RULE_SETS, Dice, forManyDice, RULE_SETS } from '../walker/documents.ts';
import { DEFAULT_RULES, SHAPES, toolResult } from './answers.ts';
import { expectNoKinder, isClean, OPTIONS, walkerDenial } from './readers.ts';

function roughMessage(dice: Dice, lines: boolean): Buffer {
  let text = dice.pick(['', '', '', '\ufeff', ' ']) + dice.document(true);
  while (dice.below(lines ? 2 : 20) === 0) text += dice.pick(['\n', '', 'true', '1', '"[]"']) + dice.document(true, 2);
  while (dice.below(4) === 0) text = dice.damage(text);
  const bytes = Buffer.from(text);
  if (dice.below(8) === 0) bytes[dice.below(bytes.length)] = dice.below(256);
  return bytes;
}

describe('against the walker', () => {
  test('what the scanner calls clean the walker passes, and finds no name in that the scanner missed', async () => {
    const verdicts = { clean: 0, doubted: 0 };
    await forManyDice(6000, (dice) => {
      const lines = dice.below(4) === 0;
      const bytes = roughMessage(dice, lines);
      const options = { rules: dice.pick(ALL_RULE_SETS), maxDepth: dice.pick([2, 3, 64, 64, 64]), lines };
      verdicts[expectNoKinder(dice, bytes, options) ? 'clean' : 'doubted']++;
    });
    expect(verdicts.clean).toBeGreaterThan(verdicts.doubted / 2);
    expect(verdicts.doubted).toBeGreaterThan(verdicts.clean / 2);
  });

  test('every byte, in every place of a message, is judged no more kindly than by the walker', () => {
    const text = '{"slug":7,"a":[-1.5e+2,true,"é\\u00e9 long"],"t":"[{\\"stream\\":\\"alpha\\"},null,{\\"slug\\":0}x"}';
    const options = { ...OPTIONS, covers: (name) => ['alpha', '7', '0'].includes(name) };
    expect(isClean([text], options)).toBe(true);
    for (let at = 0; at < Buffer.byteLength(text); at++) {
      for (let byte = 0; byte < 256; byte++) {
        const bytes = Buffer.from(text).fill(byte, at, at + 1);
        if (isClean([bytes], options)) expect(walkerDenial(bytes, options), bytes.toString()).toBeUndefined();
      }
    }
  });

  test('a foreign name is doubted wherever the message is split', () => {
    const bytes = Buffer.from(toolResult('[{"stream":"alpha"},{"\\u0073tream":"alphé"}]'));
    for (let at = 0; at <= bytes.length; at++) {
      const pieces = [bytes.subarray(0, at), bytes.subarray(at)];
      expect(isClean(pieces)).toBe(false);
      expect(isClean(pieces, { covers: (name) => name === 'alpha' || name === 'alphé' })).toBe(true);
    }
  });

  test('a name is not passed for its likeness to one that was', () => {
    const own = 'acmeCo/0123456789';
    for (let at = 0; at < own.length; at++) {
      const other = `${own.slice(0, at)}_${own.slice(at + 1)}`;
      expect(isClean([JSON.stringify({ streams: [own, other] })], { covers: (name) => name === own })).toBe(false);
    }
  });

  test('a name is decoded once for each level that escaped it', () => {
    const asked: string[] = [];
    const text = String.raw`{"slug":"\\u0041","t":"{\"slug\":\"\\u0041\",\"stream\":1\u0032}"}`;
    expect(isClean([text], { covers: (name) => asked.push(name) > 0 })).toBe(true);
    expect(asked).toEqual(['\\u0041', 'A', '12']);
  });

  test('a name past the length limit is doubted though it is covered', () => {
    expect(isClean([JSON.stringify({ slug: `acmeCo/${'x'.repeat(16_378)}` })])).toBe(false);
  });
});

describe('ordinary answers', () => {
  test.each(Object.entries(SHAPES))('%s needs no walker', (_, { write, lines = false, rules = DEFAULT_RULES }) => {
    const bytes = Buffer.from(write(300));
    for (let seed = 0; seed < 8; seed++) expect(isClean(new Dice(seed).split(bytes), { rules, lines })).toBe(true);
  });

  test.each([
    '\ufeff{"streams":["alpha","",null]}\r\n',
    '{"slug":"acmeCo\\/caf\\u00e9"}',
    toolResult('{"lag":NaN,"stream":"alpha"}'),
    toolResult('[1] see the note\n[2] {"slug":"beta"}'),
    toolResult('[{"stream":"alpha","note":"cut o'),
  ])('%s needs no walker', (text) => {
    expect(isClean([text])).toBe(true);
  });
});

test('a table that strange answers have filled is replaced, and stays right meanwhile', () => {
  const rules = { ...RULE_SETS[2] };
  const first = automatonFor(rules);
  const dice = new Dice(1);
  for (let count = 0; count < 50_000 && !first.full; count++) {
    isClean([dice.document(true, 7)], { rules, covers: () => true });
  }
  expect(first.full).toBe(true);
  expect(first.table.byteLength).toBeLessThanOrEqual(2 * 1024 * 1024);
  expect(isClean(['{"streams":["alpha"]}'], { rules })).toBe(true);
  expect(automatonFor(rules)).not.toBe(first);
});

test('skipping stops at exactly the first quote, backslash or control character', () => {
  const isSpecial = (byte) => byte < 0x20 || byte === 0x22 || byte === 0x5c;
  const wrong = [];
  for (let pair = 0; pair < 65_536; pair++) {
    const bytes = Buffer.from('aaaaaaa"');
    bytes.writeUInt16LE(pair, pair % 5);
    if (nextSpecial(viewOf(bytes), 0, 8) !== bytes.findIndex(isSpecial)) wrong.push(bytes);
  }
  expect(wrong).toEqual([]);
});
