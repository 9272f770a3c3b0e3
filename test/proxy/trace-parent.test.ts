import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Json } from '../../gateway/core/json.ts';
import { messageWithParent, setParent } from '../../gateway/proxy/transport/trace-parent.ts';
import { runs } from '../support/fuzz.ts';

const parent = { traceId: 'a'.repeat(32), spanId: 'b'.repeat(16), traceFlags: 1 };
const traceparent = `00-${parent.traceId}-${parent.spanId}-01`;
const permitWith = (headers) => ({ decision: { headers: new Map(Object.entries(headers)) } });

test('a request changes at params._meta.traceparent, or not at all', () => {
  const value = fc.jsonValue({ maxDepth: 2 });
  const objectOr = (members) => fc.oneof(fc.record(members, { requiredKeys: [] }), value);
  const params = objectOr({ arguments: value, _meta: objectOr({ traceparent: value, other: value }) });
  const isRoom = (each) => each === undefined || JSON.stringify(each).startsWith('{');
  const property = fc.property(params, (params) => {
    const text = JSON.stringify({ id: 1, method: 'ping', params });
    const expected = JSON.parse(text);
    if (isRoom(params) && isRoom(params._meta)) expected.params._meta = { ...expected.params._meta, traceparent };
    expect(JSON.parse(messageWithParent(Json.ofChecked(text), parent).raw)).toEqual(expected);
  });
  fc.assert(property, runs(300));
});

test.each([
  ['a response', { id: 1, result: {} }],
  ['a notification', { method: 'notifications/initialized' }],
  ['a long request', { id: 1, method: 'ping', params: { text: 'x'.repeat(65_536) } }],
])('%s goes as it came', (_, value) => {
  const message = Json.of(value);
  expect(messageWithParent(message, parent)).toBe(message);
});

test('a parent can hold nothing but ids', () => {
  const other = { ...parent, spanId: `${parent.spanId}-01\r\nx-stream-slice: *` };
  expect(() => setParent({}, permitWith({}), other)).toThrow('more than ids');
});

test.each(['traceparent', 'tracestate'])('a slice that a policy sends in %s is left there', (name) => {
  const headers = { [name]: '["alpha"]' };
  setParent(headers, permitWith(headers), parent);
  expect(headers).toEqual({ [name]: '["alpha"]' });
});
