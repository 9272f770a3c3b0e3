import { createHash } from 'node:crypto';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { newRef, refIn } from '../../../gateway/store/ledger/ledger.ts';
import { denialFields, isIntact, parseRow, sealRow } from '../../../gateway/store/ledger/row.ts';
import { runs } from '../../support/fuzz.ts';
import { entry } from './stores.ts';

const RUNS = runs(500);
const PLACE = { at: '2025-01-01T00:00:00.000Z', segment: 's', seq: 1, prev: '' };
const pieces = fc.constantFrom('"', '\\', '\n', '\0', '\ud800', '\u2028', '\uFEFF', ',"hash":"', '"}');
const text = fc.string({ unit: fc.oneof(pieces, fc.string({ unit: 'binary', maxLength: 40 })), maxLength: 30 });
const stored = fc
  .record({ tool: text, tenant: text, actor: text, detail: fc.record({ slug: text, path: text }) })
  .map((fields) => sealRow(denialFields(entry({ ...fields, ref: '0'.repeat(32) })), PLACE));

test('any text makes one line that reads back, through UTF-8, as the same row', () => {
  const property = fc.property(stored, ({ row, line }) => {
    const read = Buffer.from(line).toString();
    expect(read).not.toMatch(/[\n\r\0]/);
    expect(isIntact(read)).toBe(true);
    expect(parseRow(read)).toEqual(row);
  });
  fc.assert(property, RUNS);
});

test('any change to a line is noticed, and reading it throws nothing', () => {
  const property = fc.property(stored, fc.nat(), fc.nat(5), text, ({ line }, place, cut, added) => {
    const at = place % line.length;
    const changed = line.slice(0, at) + added + line.slice(at + cut);
    fc.pre(!Buffer.from(changed).equals(Buffer.from(line)));
    expect(isIntact(changed)).toBe(false);
    expect(() => parseRow(changed)).not.toThrow();
  });
  fc.assert(property, RUNS);
});

test('a sound row of a later format asks for an upgrade', () => {
  const hash = createHash('sha256').update('{"v":2}').digest('hex');
  expect(() => parseRow(`{"v":2,"hash":"${hash}"}`)).toThrow(/format 2.*Upgrade/);
  expect(parseRow('{"v":2,"hash":"damaged"}')).toBeUndefined();
});

test('refs have one length, and no digit of them is fixed or follows the clock', () => {
  const refs = Array.from({ length: 2000 }, newRef);
  for (const ref of refs) expect(ref).toMatch(/^[0-9a-f]{32}$/);
  for (let place = 0; place < 32; place++) expect(new Set(refs.map((ref) => ref[place])).size).toBe(16);
});

test('a ref is found however it was pasted', () => {
  const [ref, trace] = [newRef(), newRef()];
  const body = JSON.stringify({ error: { class: 'access-denied', ref } });
  for (const pasted of [
    ` "${ref.toUpperCase()}",\r\n`,
    body,
    body.replaceAll('"', ''),
    body.replaceAll('"', "'"),
    JSON.stringify({ message: body }),
    `MCP error -31403: ${body}`,
    JSON.stringify({ trace_id: trace, ref }),
  ]) {
    expect(refIn(pasted), pasted).toBe(ref);
  }
  for (const pasted of ['', ref.slice(1), `${ref}0`, `{"trace_id":"${trace}"}`]) expect(refIn(pasted)).toBeUndefined();
});
