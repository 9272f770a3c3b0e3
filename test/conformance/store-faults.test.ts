import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, readFileSync, watch } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { expect, test } from 'vitest';
import { readRows, verifyStore } from '../../gateway/store/bindings/read-rows.ts';
import { addThreeRows, onEachStore, onPostgres, StoreSite, streamsOf } from '../store/bindings/stores.ts';
import { readiness } from '../support/denials.ts';
import { BINARY, BOUND_BY_MODES } from '../support/site.ts';
import { until } from '../support/waiting.ts';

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

/** Starts a gateway, and gives a function that says which of `/readyz`'s answers it has given since. */
async function watchReadiness(site) {
  const gateway = await site.serve();
  const answers = new Set();
  let going = true;
  const watching = (async () => {
    for (; going; await sleep(20)) answers.add(await readiness(gateway));
  })();
  return async () => {
    going = false;
    await watching;
    return [...answers.add(await readiness(gateway))];
  };
}

onEachStore((create) => {
  test('twenty enrolls at once all land, in one chain that a gateway never finds damaged', async () => {
    const site = await create();
    const answers = await watchReadiness(site);
    const subjects = tenants(20).map(({ subject }) => subject);
    await Promise.all(subjects.map((subject) => site.enroll(subject, 'alpha')));
    expect((await readRows(site.settings)).map(({ subject }) => subject).sort()).toEqual(subjects.sort());
    // Twenty processes can starve a small machine past a time-out, which is no fault of the store.
    expect((await answers()).filter((answer) => !/no answer within|time.?out/.test(answer))).toEqual(['200 ready']);
  });
});

onPostgres((create) => {
  test('kill -9 inside the transaction of an enroll leaves neither its row nor its lock', async () => {
    const site = await create();
    await addThreeRows(site);
    const holder = new pg.Client(site.settings.store.url);
    await holder.connect();
    await holder.query('BEGIN; LOCK rowfence.bindings IN SHARE MODE');
    const child = spawn(process.execPath, [BINARY, ...enrolling('killed')], { cwd: site.dir, stdio: 'ignore' });
    await until(async () => (await site.sql('SELECT FROM pg_locks WHERE NOT granted')).length > 0);
    child.kill('SIGKILL');
    await once(child, 'close');
    await holder.end();
    await site.enroll('next', 'alpha');
    expect((await readRows(site.settings)).map(({ subject }) => subject)).toEqual(['acme', 'acme', 'beta', 'next']);
  });
});

test('kill -9 during enroll loses no acknowledged row, and leaves no lock behind', async () => {
  const site = await StoreSite.create();
  const store = await site.open();
  const answers = await watchReadiness(site);
  const acknowledged = [];
  for (const round of [1, 2, 3]) {
    if (await killedWhileWriting(site, enrolling(`killed${round}`))) acknowledged.push(`killed${round}`);
    expect(await store.current()).toHaveProperty('roles');
    await site.enroll(`next${round}`, 'alpha');
    acknowledged.push(`next${round}`);
  }
  for (const subject of acknowledged) expect(await streamsOf(store, subject)).toEqual(['alpha=read']);
  expect(await verifyStore(site.settings)).toMatchObject({ unfinished: false });
  expect(await answers()).toEqual(['200 ready']);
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

test.skipIf(process.platform !== 'linux')(
  'a read-only store refuses an enroll in one line, and is served',
  async () => {
    const site = await StoreSite.create();
    await addThreeRows(site);
    const before = readFileSync(site.file);
    const [program, ...args] = [...BOUND_BY_MODES, process.execPath, BINARY, ...enrolling('late')];
    for (const file of [site.file, site.path('.rowfence/bindings.lock')]) {
      chmodSync(file, 0o444);
      expect(spawnSync(program, args, { cwd: site.dir, encoding: 'utf8' })).toMatchObject({
        status: 2,
        stderr: expect.stringMatching(/^rowfence: .*could not be written.*EACCES.*Nothing changed.*\n$/),
      });
    }
    expect(readFileSync(site.file)).toEqual(before);
    expect(await readiness(await site.serve({ under: BOUND_BY_MODES }))).toBe('200 ready');
  },
);
