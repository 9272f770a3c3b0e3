import { createParser } from 'eventsource-parser';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { EventSplitter } from '../../../gateway/core/answer/events.ts';
import { runs } from '../../support/fuzz.ts';

const FREE = { hold() {} };

function split(chunks, maxBytes = 1000, lease = FREE) {
  const splitter = new EventSplitter(maxBytes, lease);
  const events = chunks.flatMap((chunk) => splitter.feed(Buffer.from(chunk)));
  splitter.released();
  return events.map(({ data, ...fields }) => ({ ...fields, data: data && Buffer.concat(data).toString() }));
}

/** What a client's parser finds in the whole text. */
function reference(text) {
  const events = [];
  const parser = createParser({
    onEvent: ({ id, event, data }) => events.push({ id, name: event, data }),
    onRetry: (retry) => events.push({ retry }),
  });
  // It holds a last carriage return back, in case a line feed follows.
  parser.feed(text.replace(/\r$/, '\r\n'));
  return events;
}

test("finds the events that a client's parser finds, however the bytes are chunked", () => {
  const name = fc.constantFrom(
    'data',
    'data',
    'data',
    'id',
    'event',
    'retry',
    '',
    '',
    'Data',
    'data ',
    'a-long-unknown-name',
  );
  const rest = fc.string({ unit: fc.constantFrom(...': :5a\0'), maxLength: 4 });
  const line = fc.tuple(name, rest, fc.constantFrom('\n', '\n\n', '\r', '\r\n', '\r\n\r\n', ''));
  const stream = fc.array(line, { maxLength: 12 }).map((lines) => lines.flat().join(''));
  const agrees = (text, mark, cuts) => {
    const bytes = Buffer.from(mark + text);
    const places = [0, ...cuts.map((cut) => cut % (bytes.length + 1)).sort((a, b) => a - b)];
    const events = split(places.map((start, index) => bytes.subarray(start, places[index + 1])));
    expect(events.filter(({ data, retry }) => data !== undefined || retry !== undefined)).toEqual(reference(text));
  };
  fc.assert(fc.property(stream, fc.constantFrom('', '\ufeff'), fc.array(fc.nat()), agrees), runs(3000));
});

test('gives an id that comes with no data, since a client may resume from it', () => {
  expect(split(['event: x\nid: 7\n\nevent: y\n\n'])).toEqual([{ id: '7' }]);
});

test('refuses an event or a field past its limit, before its end', () => {
  expect(split(['data: 12345\ndata: 1234\n\n'], 10)).toHaveLength(1);
  for (const chunks of [['data: 12345\nda', 'ta: 12345'], ['data\n'.repeat(12)], ['id: ', 'x'.repeat(16_385)]]) {
    expect(() => split(chunks, 10)).toThrow(expect.objectContaining({ cause: 'response-too-large' }));
  }
});

test('charges its lease for the data of an unfinished event, and for no comment', () => {
  const held = [];
  split([`data: 1\n\n:${'x'.repeat(90)}`, '\ndata: 12345'], 1000, { hold: (bytes) => held.push(bytes) });
  expect(held).toEqual([100, 12, 5]);
});

test('copies a small piece of an unfinished event, which would keep its whole chunk alive, and not a large one', () => {
  const chunkOf = (text) => Buffer.from(new TextEncoder().encode(text).buffer);
  const small = chunkOf(`:${'x'.repeat(60_000)}\ndata: 12345`);
  const large = chunkOf('6'.repeat(60_000));
  const splitter = new EventSplitter(100_000, FREE);
  const [{ data }] = [small, large, chunkOf('\n\n')].flatMap((chunk) => splitter.feed(chunk));
  expect(Buffer.concat(data).toString()).toBe(`12345${large}`);
  const isKept = (chunk) => data.some((piece) => piece.buffer === chunk.buffer);
  expect([isKept(small), isKept(large)]).toEqual([false, true]);
});
