import { execFileSync } from 'node:child_process';
import { appendFileSync, cpSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { FileSink } from '../../../gateway/store/ledger/file-sink.ts';
import { pruneLedger } from '../../../gateway/store/ledger/prune.ts';
import { ROOT } from '../../support/site.ts';
import { watchSyncs } from '../../support/syncs.ts';
import { emptyLedger, entry, HOUR } from './stores.ts';

const until = (condition) => vi.waitUntil(condition, { timeout: 20_000, interval: 10 });
const diverted = (reports) => reports.flatMap(({ row }) => row?.ref ?? []);

test("append resolves once the row is synced, and a new segment's folder too", async () => {
  const ledger = await (await emptyLedger('files')).open();
  const synced = await watchSyncs((stats) => (stats.isDirectory() ? 'folder' : 'file'));
  await ledger.append(entry());
  expect(synced).toEqual(['file', 'folder']);
  await ledger.append(entry());
  expect(synced).toEqual(['file', 'folder', 'file']);
});

test('a row sent to a removed segment is stored in another, and verify names the segment', async () => {
  const { open, segments, path, reports, rows, verify } = await emptyLedger('files');
  const ledger = await open();
  await ledger.append(entry());
  const [name] = await segments();
  rmSync(path(name));
  const denial = entry();
  await ledger.append(denial);
  expect(diverted(reports)).toEqual([denial.ref]);
  expect(ledger.problem()).toContain('ENOENT');

  await until(() => !ledger.problem());
  expect(await rows()).toMatchObject([{ kind: 'outage', count: 1, lost: 0 }, { ref: denial.ref }]);
  expect((await verify()).breaks).toMatchObject([{ where: name }]);
});

test('a lost folder is noticed, and made again, with no denial to prompt either', async () => {
  const { open, site, reports, rows } = await emptyLedger('files');
  const ledger = await open();
  rmSync(site.path('.rowfence'), { recursive: true });
  site.write('.rowfence', 'in the way');
  expect(await until(() => ledger.problem())).toContain('ENOTDIR');
  rmSync(site.path('.rowfence'));
  await until(() => !ledger.problem());
  expect(reports.map(({ msg }) => msg)).toEqual(['ledger unwritable', 'ledger writable again']);
  expect(await rows()).toMatchObject([{ kind: 'outage', count: 0 }]);
});

test('a write that hangs is given up, and the ledger recovers when it returns', async () => {
  const { open, segments, path, reports, verify } = await emptyLedger('files');
  const ledger = await open();
  await ledger.append(entry());
  const file = path((await segments())[0]);
  renameSync(file, `${file}.aside`);
  execFileSync('mkfifo', [file]);

  const denials = [entry(), entry(), entry()];
  await Promise.all([ledger.append(denials[0]), ledger.append(denials[1])]);
  await ledger.append(denials[2]);
  const problem = ledger.problem();
  const released = readFile(file);
  await released;
  expect(problem).toContain('no answer within');
  expect(diverted(reports)).toEqual(denials.map(({ ref }) => ref));

  renameSync(`${file}.aside`, file);
  await until(() => !ledger.problem() && ledger.arrears().waiting === 0);
  expect(await verify()).toMatchObject({ rows: 5, breaks: [] });
});

test.each([
  ['none', () => 0],
  ['half a row', () => 100],
  ['a row but for its line end', (first) => first],
  ['one row', (first) => first + 1],
  ['a row and a half', (first) => first + 100],
  ['all', () => Infinity],
])('of a write that stored %s and failed, each row ends up stored once', async (_, bytes) => {
  const { open, path, rows, verify } = await emptyLedger('files');
  const ledger = await open();
  const denials = [entry(), entry(), entry(), entry({ tool: 'größe' })];
  await ledger.append(denials[0]);
  const spy = vi.spyOn(FileSink.prototype, 'write').mockImplementationOnce(async (group) => {
    const text = Buffer.from(group.map(({ line }) => `${line}\n`).join(''));
    appendFileSync(path(group[0].row.segment), text.subarray(0, bytes(group[0].line.length)));
    throw new Error('EIO');
  });
  onTestFinished(() => spy.mockRestore());
  await Promise.all(denials.slice(1).map((denial) => ledger.append(denial)));
  expect(spy.mock.calls[0][0]).toHaveLength(3);
  await ledger.close();
  expect((await rows({ kind: 'denial' })).map(({ ref }) => ref).sort()).toEqual(denials.map(({ ref }) => ref).sort());
  expect((await verify()).breaks).toEqual([]);
});

test('a folder that cannot be made is refused at the start', async () => {
  const { open, site } = await emptyLedger('files');
  rmSync(site.path('.rowfence/ledger'), { recursive: true });
  site.write('.rowfence/ledger', 'in the way');
  await expect(open()).rejects.toThrow(/cannot be written: EEXIST.*Make .*ledger a folder/);
});

test('half a last line is no row and no break, and is a row once it is whole', async () => {
  const { process, segments, path, verify, rows, reader } = await emptyLedger('files');
  const last = entry();
  await (await process())(Date.now(), entry(), last);
  const file = path((await segments())[0]);
  const whole = readFileSync(file);
  for (const cut of [1, 100]) {
    writeFileSync(file, whole.subarray(0, -cut));
    expect(await verify()).toMatchObject({ rows: 1, breaks: [] });
    expect(await rows()).toHaveLength(1);
    expect(await reader.find(last.ref)).toBeUndefined();
    appendFileSync(file, whole.subarray(-cut));
    expect(await rows()).toMatchObject([{ ref: last.ref }, { seq: 1 }]);
  }
});

test('a segment saved with CRLF, a byte-order mark and blank lines reads the same', async () => {
  const { process, segments, path, verify, rows, store } = await emptyLedger('files');
  await (await process())(Date.now(), entry(), entry());
  const [before, verdict] = [await rows(), await verify()];
  const file = path((await segments())[0]);
  writeFileSync(file, `\uFEFF${readFileSync(file, 'utf8').replaceAll('\n', '\r\n\r\n')}`);
  await store.close();
  expect([await rows(), await verify()]).toEqual([before, verdict]);
  expect(await store.find(before[1].ref)).toEqual(before[1]);
});

test('searches pass over a damaged line, and forget a pruned segment', async () => {
  const { process, segments, rewrite, rows } = await emptyLedger('files');
  const write = await process();
  await write(HOUR, entry(), entry(), entry());
  await write(2 * HOUR, entry());
  expect(await rows()).toHaveLength(4);
  const names = await segments();
  await rewrite(names[0], ([a, , c]) => [a, '{"v":1,"at":', c]);
  await rewrite(names[1], () => []);
  expect(await rows()).toMatchObject([{ seq: 3 }, { seq: 1 }]);
});

/** Three old segments and a new one, on a disk that fails each write until no more than `room` segments are left. */
async function failingLedger(code, room) {
  const ledger = await emptyLedger('files');
  const append = await ledger.process();
  for (const at of [HOUR, 2 * HOUR, 3 * HOUR, Date.now()]) await append(at, entry());
  const { write } = FileSink.prototype;
  const spy = vi.spyOn(FileSink.prototype, 'write').mockImplementation(async function (rows) {
    if ((await ledger.segments()).length > room) throw Object.assign(new Error(code), { code });
    return write.call(this, rows);
  });
  onTestFinished(() => spy.mockRestore());
  return { ...ledger, prune: () => pruneLedger(ledger.settings, 4 * HOUR, false) };
}

test.each([
  ['ENOSPC', 3],
  ['EDQUOT', 1],
])('prune makes room for its own row on a full disk (%s)', async (code, room) => {
  const { prune, rows, verify } = await failingLedger(code, room);
  expect((await prune()).segments).toHaveLength(3);
  expect(await rows({ kind: 'prune' })).toMatchObject([{ count: 3 }]);
  expect(await verify()).toMatchObject({ segments: 2, breaks: [] });
});

test.each([
  ['ENOSPC', /Dropped 3 segment.*still full/, 1],
  ['EROFS', /EROFS/, 4],
])('a prune that cannot write its row says so, and drops only for want of room (%s)', async (code, message, left) => {
  const { prune, segments } = await failingLedger(code, 0);
  await expect(prune()).rejects.toThrow(message);
  expect(await segments()).toHaveLength(left);
});

test('the sample of format 1 still verifies and reads', async () => {
  const { site, verify, rows } = await emptyLedger('files');
  cpSync(join(ROOT, 'fixtures/formats/ledger-v1'), site.path('.rowfence/ledger'), { recursive: true });
  expect(await verify()).toMatchObject({ segments: 3, rows: 6, breaks: [] });
  expect(new Set((await rows()).map(({ kind }) => kind))).toEqual(new Set(['denial', 'summary', 'outage', 'prune']));
  expect(await rows({ cause: 'boundary-violation' })).toMatchObject([{ tenant: 'acme', detail: { slug: 'beta' } }]);
});
