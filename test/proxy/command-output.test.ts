import { once } from 'node:events';
import { Readable } from 'node:stream';
import { setImmediate } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { asLine, LineSplitter } from '../../gateway/proxy/transport/command/lines.ts';
import { Reply } from '../../gateway/proxy/transport/command/reply.ts';
import { logStderr } from '../../gateway/proxy/transport/command/stderr-log.ts';
import { runs } from '../support/fuzz.ts';

const cuts = fc.array(fc.nat(), { maxLength: 8 });

function cutAt(bytes, places) {
  const ends = [...places.map((place) => place % (bytes.length + 1)).sort((a, b) => a - b), bytes.length];
  return ends.map((end, at) => bytes.subarray(ends[at - 1] ?? 0, end));
}

test('messages come out as they went in, wherever the output is cut', () => {
  const text = fc.string({ unit: fc.constantFrom(...'a{"\\\n\r\u0085\u2028\u2029é😀'), maxLength: 900, size: 'max' });
  const between = fc.constantFrom('', '\r\n', ' \n', '\ufeff');
  fc.assert(
    fc.property(fc.array(fc.tuple(between, text)), cuts, (messages, places) => {
      const lines = messages.map(([, value]) => asLine(JSON.stringify({ value }, null, 1)));
      for (const line of lines) expect(line.toString().slice(0, -1)).not.toMatch(/[\r\n\u0085\u2028\u2029]/);
      const output = Buffer.concat(messages.flatMap(([blank], at) => [Buffer.from(blank), lines[at]]));
      let held = 0;
      const lease = {
        hold(bytes) {
          held = bytes;
        },
      };
      const splitter = new LineSplitter(10_000, lease);
      const read = cutAt(output, places).flatMap((chunk) => [...splitter.feed(chunk)]);
      expect(read.map((line) => JSON.parse(Buffer.concat(line)).value)).toEqual(messages.map(([, value]) => value));
      expect(held).toBe(0);
    }),
    runs(200),
  );
});

test('no part of a secret is logged, wherever stderr or a long line is cut', async () => {
  const secrets = fc.constantFrom('ZZZZZZZZZZ', 'ZZZZ\r\nYYYYYY', 'ZZ"YY');
  const gaps = fc.array(fc.tuple(fc.constantFrom(0, 3, 480, 495, 995, 2000), fc.boolean(), fc.boolean()), {
    minLength: 1,
  });
  await fc.assert(
    fc.asyncProperty(secrets, gaps, cuts, async (secret, parts, places) => {
      const spelt = (asJson) => (asJson ? JSON.stringify(secret) : secret);
      const text = parts.map(([gap, asJson, ends]) => `${'.'.repeat(gap)}${spelt(asJson)}${ends ? '\n' : ''}`).join('');
      const stream = Readable.from(cutAt(Buffer.from(text), places), { objectMode: false });
      const logged = [];
      logStderr(stream, secret, ({ line }) => logged.push(line));
      await once(stream, 'close');
      expect(logged.length).toBeGreaterThan(0);
      expect(logged.join()).not.toMatch(/[YZ]/);
      expect(Math.max(...logged.map(({ length }) => length))).toBeLessThan(1100);
    }),
    runs(200),
  );
});

test('a stream that nobody reads holds its process up only until it is replaced', async () => {
  const reply = new Reply(60_000, { hold() {} });
  const full = reply.event([Buffer.alloc(512 * 1024)]);
  expect(await Promise.race([full, setImmediate('waits')])).toBe('waits');
  reply.finish(200);
  expect(await Promise.race([full, setImmediate('waits')])).toBeUndefined();
  expect(reply.event([Buffer.from('{}')])).toBeUndefined();
});
