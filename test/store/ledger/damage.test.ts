import { readFileSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { describeRow } from '../../../gateway/store/ledger/describe.ts';
import { FileStore } from '../../../gateway/store/ledger/file-store.ts';
import { denialFields, parseRow, sealRow } from '../../../gateway/store/ledger/row.ts';
import { verifyLedger } from '../../../gateway/store/ledger/verify.ts';
import { runs } from '../../support/fuzz.ts';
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

test('lines and segments that are dropped, repeated or moved are a break, given the head', async () => {
  const { process, segments, store, verify } = await emptyLedger('files');
  const write = await process();
  for (const hour of [1, 2, 3]) await write(hour * HOUR, entry(), entry(), entry());
  const names = await segments();
  const sound = await Promise.all(names.map((name) => store.lines(name)));
  const { heads } = await verify();

  const place = fc.tuple(fc.nat(2), fc.nat(3));
  const moves = fc.array(fc.tuple(fc.constantFrom('drop', 'repeat', 'move', 'empty'), place, place), { maxLength: 4 });
  const property = fc.asyncProperty(moves, fc.boolean(), async (edits, keepsEmpty) => {
    const lines = sound.map((each) => [...each]);
    for (const [how, [from, at], [to, before]] of edits) {
      const taken = how === 'repeat' ? lines[from].slice(at, at + 1) : lines[from].splice(at, how === 'empty' ? 99 : 1);
      if (how === 'repeat' || how === 'move') lines[to].splice(before, 0, ...taken);
    }
    const edited = {
      segments: async () => names.filter((_, at) => keepsEmpty || lines[at].length > 0).map((name) => ({ name })),
      lines: async (name) => lines[names.indexOf(name)],
    };
    const { breaks } = await verifyLedger(edited, heads);
    expect(breaks.length === 0).toBe(JSON.stringify(lines) === JSON.stringify(sound));
  });
  await fc.assert(property, RUNS);
});
