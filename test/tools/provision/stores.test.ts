import { open } from 'node:fs/promises';
import { tryLock } from 'fs-native-extensions';
import { expect, onTestFinished, test } from 'vitest';
import { readRows, verifyStore } from '../../../gateway/store/bindings/read-rows.ts';
import { binding, onEachStore, StoreSite, streamsOf } from '../../store/bindings/stores.ts';
import { until } from '../../support/waiting.ts';
import { PROVISION, provision, SECRETS } from './harness.ts';

const FILES = { settings: { provision: PROVISION } };
const ACME = { streams: ['customers/acme/'] };
const range = (count, make) => Array.from({ length: count }, (_, n) => make(n));
const statusesOf = async (pending) => (await Promise.all(pending)).map(({ status }) => status).sort();

onEachStore((create, cluster) => {
  test('each change is in force when it is answered, and outlives a kill', async () => {
    const site = await create(FILES);
    const [api, store] = await Promise.all([provision(site), site.open()]);
    const kept = { tenant: 'Acme', expires: '2999-01-31T00:00:00.000Z' };
    const created = await api.put('acme', { ...ACME, ...kept });
    expect([created.status, await streamsOf(store, 'acme')]).toEqual([201, ['customers/acme/=read']]);
    const again = await api.put('acme', { streams: ['customers/acme/=read'], ...kept, expires: '2999-01-31' });
    expect([again.status, again.headers.etag]).toEqual([200, created.headers.etag]);

    const patched = await api.patch('acme', { grant: ['customers/b=write'], ungrant: ACME.streams });
    expect(patched.json()).toMatchObject({ ...kept, actor: 'signup', etag: patched.headers.etag, warnings: [] });
    expect(await streamsOf(store, 'acme')).toEqual(['customers/b=write']);
    await api.put('gone', ACME);
    expect([(await api.revoke('gone')).status, await streamsOf(store, 'gone')]).toEqual([204, undefined]);

    await api.stop('SIGKILL');
    const next = await provision(site);
    expect((await next.show('acme')).json()).toEqual(patched.json());
    const afterRevoke = [next.show('gone'), next.revoke('gone'), next.patch('gone', { grant: ACME.streams })];
    expect(await statusesOf(afterRevoke)).toEqual([404, 404, 404]);
    expect(await verifyStore(site.settings)).toMatchObject({ head: { rows: 4 }, unfinished: false });
  });

  test('two processes and a command at once lose nothing, and one compare-and-set of many wins', async () => {
    const site = await create(FILES);
    const apis = await Promise.all([provision(site), provision(site)]);
    const either = (n) => apis[n % 2];
    const onlyNew = { headers: { 'if-none-match': '*' } };
    const oneOf = (winner) => [winner, ...range(11, () => 412)];
    expect(await statusesOf(range(12, (n) => either(n).put('acme', ACME, onlyNew)))).toEqual(oneOf(201));

    const token = SECRETS.PARTNER_KEY;
    await Promise.all([
      site.ok('identity', 'grant', '--subject', 'acme', '--actor', 'dana', '--stream', 'customers/by-hand'),
      ...range(30, (n) => either(n).patch('acme', { grant: [`customers/${n}`] })),
      ...range(30, (n) => either(n).put(`c${n}`, ACME)),
      ...range(30, (n) => either(n).put(`p${n}`, { streams: ['catalog'] }, { token })),
    ]);
    const { streams, etag } = (await apis[0].show('acme')).json();
    expect(streams).toHaveLength(32);
    const others = (await readRows(site.settings)).filter(({ subject }) => subject !== 'acme');
    expect(others.map(({ subject, actor }) => `${subject} ${actor}`).sort()).toEqual(
      [...range(30, (n) => `c${n} signup`), ...range(30, (n) => `p${n} partner`)].sort(),
    );

    const swap = (n) => either(n).put('acme', { streams: [`customers/${n}`] }, { headers: { 'if-match': etag } });
    expect(await statusesOf(range(12, swap))).toEqual(oneOf(200));

    await Promise.all(
      range(21, (n) => (n === 10 ? either(n).revoke('acme') : either(n).patch('acme', { grant: [`customers/x${n}`] }))),
    );
    expect((await apis[1].put('acme', ACME, onlyNew)).status).toBe(412);
    expect((await readRows(site.settings)).at(-1)).toMatchObject({ subject: 'acme', action: 'revoke' });
    await verifyStore(site.settings);
  });

  test('a damaged or rolled back store is a 503 and takes no row, until it is repaired', async () => {
    const site = await create(FILES);
    const api = await provision(site);
    for (const subject of ['a', 'b', 'c']) await api.put(subject, ACME);
    const sound = await site.lines();
    for (const damaged of [sound.slice(0, 2), [], sound.with(1, sound[1].replace('acme', 'another'))]) {
      await site.setLines(damaged);
      expect(await statusesOf([api.put('d', ACME), api.show('a'), api.get('/readyz')])).toEqual([503, 503, 503]);
      expect([(await api.get('/healthz')).status, await site.lines()]).toEqual([200, damaged]);
      await site.setLines(sound);
      expect(await statusesOf([api.show('c'), api.get('/readyz')])).toEqual([200, 200]);
    }
    await until(() => api.said('not ready').some(({ problem }) => problem.includes('it has 2 of the 3 rows')));

    await site.setLines((await site.extended(sound, [binding('x', 'x=read'), binding('y', 'y=read')])).slice(0, -1));
    expect(await statusesOf([api.get('/readyz'), api.put('x', ACME)])).toEqual([200, 201]);
    expect(await verifyStore(site.settings)).toMatchObject({ head: { rows: 4 }, unfinished: false });
  });

  if (!cluster) return;
  test('it starts while the database is away, and comes back by itself', async () => {
    const site = await create(FILES);
    const early = await provision(site);
    await early.put('acme', ACME);
    await cluster().stop('immediate');
    const late = await provision(site);
    const whileAway = await Promise.all([early.put('beta', ACME), late.get('/readyz')]);
    await cluster().start();
    for (const { status, headers } of whileAway) expect([status, headers['retry-after']]).toEqual([503, '1']);
    expect(await statusesOf([early.put('beta', ACME), late.show('acme')])).toEqual([200, 201]);
  });
});

async function holdLock(site) {
  const lock = await open(site.path('.rowfence', 'bindings.lock'), 'a');
  onTestFinished(() => lock.close());
  expect(tryLock(lock.fd)).toBe(true);
  return lock;
}

/** Sends a request, and resolves once the server has read it. */
async function sent(api, method, subject, body) {
  const request = api.request(method, `/v1/bindings/${subject}`, { token: SECRETS.SIGNUP_KEY, body });
  const answer = new Promise((resolve) => request.on('response', (response) => resolve(response.resume().statusCode)));
  await new Promise((resolve) => request.on('finish', resolve));
  await api.get('/healthz');
  return { request, answer };
}

test('behind a held lock, a grant whose caller has left is dropped, a revoke is not, and SIGTERM waits', async () => {
  const site = await StoreSite.create(FILES);
  await site.add(binding('old', 'customers/old=read'));
  const api = await provision(site);
  const lock = await holdLock(site);
  const left = [await sent(api, 'PUT', 'left', ACME), await sent(api, 'DELETE', 'old')];
  const stays = await sent(api, 'PUT', 'stays', ACME);
  for (const { request } of left) request.destroy();
  await api.get('/healthz');
  const stopped = api.stop();
  await until(() => api.said('shutting down').length > 0);
  await lock.close();
  expect([await stays.answer, await stopped]).toEqual([201, 0]);
  const rows = await readRows(site.settings);
  expect(rows.map(({ action, subject }) => `${action} ${subject}`)).toEqual([
    'enroll old',
    'revoke old',
    'enroll stays',
  ]);
});

test('past 1,000 open requests the next is refused at once, and the rest are carried out', async () => {
  const site = await StoreSite.create(FILES);
  const api = await provision(site);
  const lock = await holdLock(site);
  const answers = range(1001, (n) => api.put(`s${n}`, ACME));
  expect((await Promise.race(answers)).json()).toMatchObject({ status: 503, detail: expect.stringMatching(/^1000 /) });
  await lock.close();
  expect(await statusesOf(answers)).toEqual([...range(1000, () => 201), 503]);
  expect((await readRows(site.settings)).filter(({ more }) => !more).length).toBeLessThan(5);
});
