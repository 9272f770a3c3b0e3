import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseDocument } from 'yaml';
import { Json } from '../../gateway/core/json.ts';
import { STEP_LENGTH } from '../../gateway/core/work.ts';
import { runs } from '../support/fuzz.ts';

const text = fc
  .tuple(fc.jsonValue({ stringUnit: 'binary' }), fc.constantFrom('', ' ', '\r\n\t'))
  .map(([value, gap]) => JSON.stringify(value, undefined, gap));
const noise = fc.string({ unit: fc.constantFrom(...'{}[]":,\\ a1-e\u00a0'), maxLength: 3 });
const mutated = fc.tuple(text, fc.nat(), fc.nat(3), noise).map(([whole, at, cut, added]) => {
  const place = at % (whole.length + 1);
  return whole.slice(0, place) + added + whole.slice(place + cut);
});

/** The value, read only through the members and items. */
function rebuild(json) {
  if (json.isObject) return Object.fromEntries(Array.from(json.members, ([key, value]) => [key, rebuild(value)]));
  return json.isArray ? json.items.map(rebuild) : (json.string ?? JSON.parse(json.raw));
}

function agrees(given) {
  const json = Json.parse(given, 512);
  let expected;
  try {
    expected = JSON.parse(given);
  } catch {
    return 'problem' in json;
  }
  return 'problem' in json
    ? json.problem.startsWith('repeats')
    : JSON.stringify(rebuild(json)) === JSON.stringify(expected);
}

test('reads what JSON.parse reads, and refuses what it refuses', () => {
  fc.assert(fc.property(fc.oneof(text, mutated), agrees), runs(3000));
});

test('does the same for a long text, wherever it is cut into steps', () => {
  const cutAt = (given, at) => ' '.repeat(STEP_LENGTH - (at % (given.length + 1))) + given;
  const short = fc.oneof(text, mutated).filter((given) => given.length < STEP_LENGTH);
  fc.assert(
    fc.property(short, fc.nat(), (given, at) => agrees(cutAt(given, at))),
    runs(3000),
  );
  const tricky = [
    ...[
      '[1,,2]',
      '[,1]',
      '[1,]',
      '{"a":1,}',
      '{,"a":1}',
      '{"a",1}',
      '{"a":1,2}',
      '[1,"a":2]',
      '1,2',
      '[1,2}',
      '[[1,2]',
    ],
    ...[
      '["\\u12"]',
      '["a\\',
      '"a" "b"',
      '{"a" "b":1}',
      '{"a":"b":1}',
      '["\\ud83d\\ude00\\\\\\"",{"":"x","y":[-1e3,{}]}]',
    ],
  ];
  for (const given of tricky)
    for (let at = 0; at <= given.length; at++) expect(agrees(cutAt(given, at)), given).toBe(true);
});

test('finds the members of long objects within long objects, and a key that is repeated steps apart', () => {
  const wide = (value) =>
    Object.fromEntries(Array.from({ length: 600 }, (_, n) => [`k${n}`, n === 300 ? value : { n }]));
  const given = JSON.stringify(
    wide({ list: [wide(1)], a: wide(wide(wide(wide('x')))), long: 'é"'.repeat(9000) }),
    null,
    1,
  );
  expect(rebuild(Json.parse(given, 512))).toEqual(JSON.parse(given));
  expect(Json.parse(given.replace(/\}$/, ',"k0":1}'), 512)).toEqual({ problem: 'repeats the key "k0"' });
});

test('refuses exactly the documents that repeat a key within one object', () => {
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof({ maxDepth: 3 }, fc.constantFrom('1', '"a"', '"\\":"'), tie('object'), tie('array')),
    array: fc.array(tie('value'), { maxLength: 2 }).map((items) => `[${items}]`),
    object: fc
      .array(fc.tuple(fc.constantFrom('"a"', '"\\u0061"', '"b"', '"A"', '"{"'), tie('value')), { maxLength: 3 })
      .map((members) => `{${members.map((member) => member.join(': '))}}`),
  }));
  const isAlike = (given) => 'problem' in Json.parse(given, 512) === parseDocument(given).errors.length > 0;
  fc.assert(fc.property(value, isAlike), runs(1000));
});

test('changes one member and leaves the spelling of the others', () => {
  const json = Json.parse('{"n": 12345678901234567890.0, "a": {"b": "\\u0061", "c": 1e2}}', 512);
  expect(json.with(['a', 'b'], Json.of('x')).raw).toBe('{"n":12345678901234567890.0,"a":{"b":"x","c":1e2}}');
  expect(json.with(['a'], undefined).raw).toBe('{"n":12345678901234567890.0}');
});
