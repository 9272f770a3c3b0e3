import {
  appendFileSync,
  cpSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  truncateSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
import { trustedKeys } from '../../../gateway/config/keys.ts';
import { FileStore } from '../../../gateway/store/bindings/file-store.ts';
import { readRows, verifyStore } from '../../../gateway/store/bindings/read-rows.ts';
import { ROOT } from '../../support/site.ts';
import { watchSyncs } from '../../support/syncs.ts';
import { addThreeRows, binding, StoreSite, streamsOf } from './stores.ts';

async function running() {
  const site = await StoreSite.create();
  await addThreeRows(site);
  return { site, store: await site.open(), text: readFileSync(site.file, 'utf8') };
}

test('a missing file is an empty store, unless rows were verified in it', async () => {
  const { site, store, text } = await running();
  rmSync(site.file);
  expect(await streamsOf(await site.open(), 'acme')).toBeUndefined();
  expect(await streamsOf(store, 'acme')).toMatch(/it has 0 of the 3 rows/);
  writeFileSync(site.file, text);
  expect(await streamsOf(store, 'acme')).toEqual(['alpha=read']);
});

test('a file that cannot be read denies', async () => {
  const { site, store } = await running();
  rmSync(site.file);
  mkdirSync(site.file);
  expect(await streamsOf(store, 'acme')).toMatch(/^store-unusable: EISDIR/);
  rmSync(site.path('.rowfence'), { recursive: true });
  writeFileSync(site.path('.rowfence'), '');
  expect(await streamsOf(store, 'acme')).toMatch(/^store-unusable/);
});

test('a file past the size limit is refused without being read', async () => {
  const { site, store } = await running();
  truncateSync(site.file, 2 ** 30 + 1);
  expect(await streamsOf(store, 'acme')).toMatch(/larger than 1 GiB/);
});

test('an edit in place is noticed though the modification time is put back', async () => {
  const { site, store, text } = await running();
  utimesSync(site.file, 1000, 1000);
  await sleep(30);
  expect(await streamsOf(store, 'acme')).toEqual(['alpha=read']);
  writeFileSync(site.file, text.replace('alpha=read', 'gamma=read'), { flag: 'r+' });
  utimesSync(site.file, 1000, 1000);
  expect(await streamsOf(store, 'acme')).toMatch(/altered/);
});

test('an unchanged file is not read again, and concurrent calls share one read of a changed one', async () => {
  const { site } = await running();
  const keys = vi.fn(() => trustedKeys(site.settings));
  const store = new FileStore(site.file, keys);
  await sleep(30);
  await Promise.all(Array.from({ length: 50 }, () => store.current()));
  await store.current();
  expect(keys).toHaveBeenCalledTimes(1);
});

test('a denial for want of a key ends when the key arrives, with no change to the file', async () => {
  const { site, store } = await running();
  await site.add(binding('acme', 'next=read'));
  const keys = site.path('.rowfence', 'keys');
  const key = join(
    keys,
    readdirSync(keys).find((name) => name.endsWith('.pub.jwk')),
  );
  renameSync(key, `${key}.away`);
  await sleep(30);
  expect(await streamsOf(store, 'acme')).toMatch(/holds no \*.pub.jwk/);
  renameSync(`${key}.away`, key);
  await expect.poll(() => streamsOf(store, 'acme'), { timeout: 10_000 }).toEqual(['next=read']);
});

test('a write is synced before its line end, and again before it is acknowledged', async () => {
  const site = await StoreSite.create();
  const synced = await watchSyncs(({ size }) => size);
  await site.add(binding('acme', 'alpha=read'));
  const { length } = readFileSync(site.file);
  expect(synced).toEqual([length - 1, length]);
});

test('a stat is not relied on while another change could fall in the same tick of the clock', async () => {
  const { site } = await running();
  const keys = vi.fn(() => trustedKeys(site.settings));
  const store = new FileStore(site.file, keys);
  const now = vi.spyOn(Date, 'now').mockReturnValue(statSync(site.file).ctimeMs + 1);
  onTestFinished(() => now.mockRestore());
  await store.current();
  await store.current();
  expect(keys).toHaveBeenCalledTimes(2);
});

test('a torn last line is ignored, even a whole row, and the next writer recovers', async () => {
  const { site, store, text } = await running();
  const row = (await site.extended(await site.lines(), [binding('acme', '*=admin')])).at(-1);
  for (const torn of [row.slice(0, 1), row.slice(0, 150), row, '\0\0\0\0']) {
    writeFileSync(site.file, text + torn);
    expect(await streamsOf(store, 'acme')).toEqual(['alpha=read']);
    expect(await verifyStore(site.settings)).toMatchObject({ head: { rows: 3 }, unfinished: true });
  }
  await site.add(binding('gamma', 'gamma=read'));
  expect(await streamsOf(store, 'gamma')).toEqual(['gamma=read']);
  expect(await verifyStore(site.settings)).toMatchObject({ head: { rows: 4 }, unfinished: false });
});

test('a verified row that loses its line end is a shrunken file', async () => {
  const { site, store, text } = await running();
  writeFileSync(site.file, text.trimEnd());
  expect(await streamsOf(store, 'acme')).toMatch(/it has 2 of the 3 rows/);
  appendFileSync(site.file, '\n');
  expect(await streamsOf(store, 'acme')).toEqual(['alpha=read']);
});

test.each([
  ['CRLF', (text) => text.replaceAll('\n', '\r\n')],
  ['a byte-order mark', (text) => `\ufeff${text}`],
  ['blank lines and trailing space', (text) => `\n${text.replaceAll('\n', ' \n\n')}  `],
])('a store saved with %s reads the same, and can be added to', async (_, save) => {
  const { site, store, text } = await running();
  const rows = await readRows(site.settings);
  writeFileSync(`${site.file}.new`, save(text));
  renameSync(`${site.file}.new`, site.file);
  expect(await readRows(site.settings)).toEqual(rows);
  expect(await streamsOf(store, 'acme')).toEqual(['alpha=read']);
  await site.add(binding('acme', 'next=read'));
  expect(await streamsOf(store, 'acme')).toEqual(['next=read']);
  expect(await verifyStore(site.settings)).toMatchObject({ head: { rows: 4 }, unfinished: false });
});

test.each([
  ['CR alone', (text) => Buffer.from(text.replaceAll('\n', '\r')), /lines end in CR alone/],
  ['UTF-16', (text) => Buffer.from(`\ufeff${text}`, 'utf16le'), /saved in another encoding/],
  ['spaces in its JSON', (text) => Buffer.from(text.replaceAll('":', '": ')), /reformatted/],
  ['a newer format', (text) => Buffer.from(text.replace('"v":1', '"v":2')), /version 2, which needs a newer rowfence/],
])('a store saved with %s is refused by its cause, and left as it is', async (_, save, cause) => {
  const { site, store, text } = await running();
  writeFileSync(site.file, save(text));
  expect(await streamsOf(store, 'acme')).toMatch(cause);
  await expect(site.add(binding('acme', 'next=read'))).rejects.toThrow(cause);
  expect(readFileSync(site.file)).toEqual(save(text));
});

test('the sample of format 1 opens with only its public key', async () => {
  const site = await StoreSite.create();
  rmSync(site.path('.rowfence'), { recursive: true });
  cpSync(join(ROOT, 'fixtures/formats/bindings-v1'), site.path('.rowfence'), { recursive: true });
  const store = await site.open();
  const subjects = ['acme', 'auditor', 'gone', 'paused'];
  expect(await Promise.all(subjects.map((subject) => streamsOf(store, subject)))).toEqual([
    ['acmeCo/=admin', 'alpha=read'],
    ['*=read'],
    undefined,
    [],
  ]);
  expect([...(await store.current()).roles.around('acmeCo/')]).toEqual([
    ['acmeCo/', [{ name: 'charlieCo/', capability: 'read' }]],
  ]);
  expect(await verifyStore(site.settings)).toMatchObject({ head: { rows: 7 }, vouched: 0, unfinished: false });
});
