import { readFileSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { describeRow } from '../../gateway/ledger/describe.ts';
import { FileStore } from '../../gateway/ledger/file-store.ts';
import { denialFields, parseRow, sealRow } from '../../gateway/ledger/row.ts';
import { verifyLedger } from '../../gateway/ledger/verify.ts';
import { runs } from '../support/fuzz.ts';
import { emptyLedger, entry, HOUR } from './stores.ts';

const RUNS = runs(300);
const AT = '2025-01-01T00:00:00.000Z';

test('an edited segment is a break or has lost only its end, and no search shows a row that was never written', async () => {
  const { process, segments, path, rows } = await emptyLedger('files');
  const write = await process();
  for (const digit of '123') await write(HOUR + Number(digit), entry({ ref: digit.repeat(32), tool: 'é' }));
  const file = path((await segments())[0]);
  const [sound, written] = [readFileSync(file), await rows()];

  const inserted = fc.oneof(
    fc.uint8Array({ maxLength: 3 }),
    fc.constantFrom('\n', '\r\n', ' ', '0', '"v":2,', '}\n{', 'null\n').map((text) => Buffer.from(text)),
    fc.tuple(fc.nat(sound.length), fc.nat(900)).map(([from, length]) => sound.subarray(from, from + length)),
    fc.json().map((json) => Buffer.from(`\n${json}\n`)),
  );
  const edit = fc.tuple(fc.nat(sound.length), fc.oneof(fc.nat(2), fc.nat(sound.length)), inserted);
  const property = fc.asyncProperty(fc.array(edit, { minLength: 1, maxLength: 3 }), async (edits) => {
    let bytes = sound;
    for (const [at, cut, added] of edits)
      bytes = Buffer.concat([bytes.subarray(0, at), added, bytes.subarray(at + cut)]);
    writeFileSync(file, bytes);
    const store = new FileStore(dirname(file));
    const shown = await store.select({ limit: 10 });
    const found = await Promise.all(written.map(({ ref }) => store.find(ref)));
    for (const row of [...shown, ...found.filter(Boolean)]) expect(written).toContainEqual(row);
    const verdict = await verifyLedger(store);
    if (verdict.breaks.length === 0) expect(shown).toEqual(written.slice(written.length - verdict.rows));
  });
  await fc.assert(property, RUNS);
});

test('a row with a sound hash and any value in any member is no row, or one that can be sorted and printed', () => {
  const kinds = fc.constantFrom(
    denialFields(entry({ ref: '0'.repeat(32), actor: 'agent' })),
    { kind: 'summary', since: AT, count: 1, causes: {} },
    { kind: 'outage', since: AT, count: 1, reason: 'full' },
    { kind: 'prune', before: AT, count: 1 },
  );
  const time = fc.stringMatching(/^\d{4}-[01]\d-[0-3]\dT[0-2]\d:[0-6]\d:[0-6]\d\.\d{3}Z$/);
  const value = fc.oneof(fc.jsonValue({ maxDepth: 2 }), time, fc.constantFrom(undefined, 'denial', 'summary'));
  const property = fc.property(kinds, fc.nat(), value, (fields, pick, held) => {
    const members = { ...fields, at: AT, segment: 's', seq: 1, prev: '', follows: undefined };
    const names = Object.keys(members);
    const row = parseRow(sealRow({}, { ...members, [names[pick % names.length]]: held }).line);
    if (!row) return;
    expect(Date.parse(row.at)).not.toBeNaN();
    expect(row.seq).toBeGreaterThan(0);
    expect(describeRow(row)).not.toMatch(/\bundefined\b/);
  });
  fc.assert(property, RUNS);
});
