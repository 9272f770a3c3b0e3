import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, watch } from 'node:fs';
import { expect, test } from 'vitest';
import { readRows } from '../../gateway/bindings/read-rows.ts';
import { verifyStore } from '../../gateway/bindings/verify.ts';
import { addThreeRows, onEachStore, StoreSite, streamsOf } from '../bindings/stores.ts';
import { BINARY } from '../support/site.ts';

const APPLY = ['identity', 'apply', 'tenants.yaml', '--actor', 'test'];
const enrolling = (subject) => ['identity', 'enroll', '--actor', 'test', '--subject', subject, '--stream', 'alpha'];
const tenants = (count) => Array.from({ length: count }, (_, n) => ({ subject: `t${n}`, streams: ['alpha'] }));

/** Runs a command and kills it as soon as it touches the store. Gives whether it had finished by then. */
async function killedWhileWriting(site, args) {
  const child = spawn(process.execPath, [BINARY, ...args], { cwd: site.dir, stdio: 'ignore' });
  const watcher = watch(site.file, () => child.kill('SIGKILL'));
  const [status] = await once(child, 'close');
  watcher.close();
  return status === 0;
}

/** Runs a command that can grow no file past `bytes`, as on a disk that fills up. */
function withRoomFor(bytes, site, args) {
  return spawnSync('prlimit', [`--fsize=${bytes}`, process.execPath, BINARY, ...args], {
    cwd: site.dir,
    encoding: 'utf8',
  });
}

onEachStore((create) => {
  test('twenty enrolls at once all land, in one chain', async () => {
    const site = await create();
    const subjects = tenants(20).map(({ subject }) => subject);
    await Promise.all(subjects.map((subject) => site.enroll(subject, 'alpha')));
    expect((await readRows(site.settings)).map(({ subject }) => subject).sort()).toEqual(subjects.sort());
  });
});

test('kill -9 during enroll loses no acknowledged row, and leaves no lock behind', async () => {
  const site = await StoreSite.create();
  const store = await site.open();
  const acknowledged = [];
  for (const round of [1, 2, 3]) {
    if (await killedWhileWriting(site, enrolling(`killed${round}`))) acknowledged.push(`killed${round}`);
    expect(await store.current()).toHaveProperty('roles');
    await site.enroll(`next${round}`, 'alpha');
    acknowledged.push(`next${round}`);
  }
  for (const subject of acknowledged) expect(await streamsOf(store, subject)).toEqual(['alpha=read']);
  expect(await verifyStore(site.settings)).toMatchObject({ unfinished: false });
});

test('kill -9 during apply leaves all of its rows or none', async () => {
  const site = await StoreSite.create();
  site.write('tenants.yaml', tenants(3000));
  await killedWhileWriting(site, APPLY);
  expect([0, 3000]).toContain((await readRows(site.settings)).length);
  await site.ok(...APPLY);
  expect(await readRows(site.settings)).toHaveLength(3000);
});

test.skipIf(process.platform !== 'linux')(
  'a disk that is full or takes no byte leaves the store as it was',
  async () => {
    const site = await StoreSite.create();
    await addThreeRows(site);
    site.write('tenants.yaml', tenants(10));
    const store = await site.open();
    const before = readFileSync(site.file);
    const [row] = (
      await site.extended(await site.lines(), [{ ...(await readRows(site.settings))[1], subject: 'late' }])
    ).slice(3);
    for (const [room, args] of [
      [0, enrolling('late')],
      [before.length + 100, enrolling('late')],
      [before.length + row.length, enrolling('late')],
      [before.length + 3 * row.length, APPLY],
    ]) {
      expect(withRoomFor(room, site, args)).toMatchObject({
        status: 2,
        stderr: expect.stringContaining('Nothing changed'),
      });
      expect(readFileSync(site.file)).toEqual(before);
    }
    expect(await streamsOf(store, 'acme')).toEqual(['alpha=read']);
    await site.enroll('late', 'alpha');
    expect(await streamsOf(store, 'late')).toEqual(['alpha=read']);
  },
);
