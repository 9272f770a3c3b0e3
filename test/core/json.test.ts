import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseDocument } from 'yaml';
import { Json } from '../../gateway/core/json.ts';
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

test('reads what JSON.parse reads, and refuses what it refuses', () => {
  const agrees = (given) => {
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
  };
  fc.assert(fc.property(fc.oneof(text, mutated), agrees), runs(3000));
});

test('refuses exactly the documents that repeat a key within one object', () => {
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof({ maxDepth: 3 }, fc.constantFrom('1', '"a"', '"\\":"'), tie('object'), tie('array')),
    array: fc.array(tie('value'), { maxLength: 2 }).map((items) => `[${items}]`),
    object: fc
      .array(fc.tuple(fc.constantFrom('"a"', '"\\u0061"', '"b"', '"A"', '"{"'), tie('value')), { maxLength: 3 })
      .map((members) => `{${members.map((member) => member.join(': '))}}`),
  }));
  const agrees = (given) => 'problem' in Json.parse(given, 512) === parseDocument(given).errors.length > 0;
  fc.assert(fc.property(value, agrees), runs(1000));
});

test('changes one member and leaves the spelling of the others', () => {
  const json = Json.parse('{"n": 12345678901234567890.0, "a": {"b": "\\u0061", "c": 1e2}}', 512);
  expect(json.with(['a', 'b'], Json.of('x')).raw).toBe('{"n":12345678901234567890.0,"a":{"b":"x","c":1e2}}');
  expect(json.with(['a'], undefined).raw).toBe('{"n":12345678901234567890.0}');
});
