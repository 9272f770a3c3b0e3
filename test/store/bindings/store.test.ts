import { readdirSync, rmSync } from 'node:fs';
import { expect, onTestFinished, test, vi } from 'vitest';
import { createMissingKeys } from '../../../gateway/config/keys.ts';
import { createStore } from '../../../gateway/store/bindings/open-store.ts';
import { historyOf, readRows, rowsInForce, verifyStore } from '../../../gateway/store/bindings/read-rows.ts';
import { hashLine, revocation } from '../../../gateway/store/bindings/row.ts';
import { writeRows } from '../../../gateway/store/bindings/writer.ts';
import { addThreeRows, binding, DAMAGE, onEachStore, ROLLBACKS, streamsOf } from './stores.ts';

const role = (subject, ...streams) => ({ action: 'enroll', kind: 'role-grant', subject, streams });

onEachStore((create) => {
  test('a new store is empty, and creating it again makes nothing', async () => {
    const site = await create();
    const store = await site.open();
    expect(await streamsOf(store, 'acme')).toBeUndefined();
    expect(store.head()).toEqual({ rows: 0, hash: '' });
    expect(await createStore(site.settings)).toEqual([]);
  });

  test('the next call sees each write, and the latest row wins', async () => {
    const site = await create();
    const store = await site.open();
    await site.add(binding('acme', 'alpha=read', 'beta=write'));
    expect(await streamsOf(store, 'acme')).toEqual(['alpha=read', 'beta=write']);
    expect((await store.current()).binding('local', 'acme').tenant).toBe('acme');
    await site.add({ ...binding('acme', 'gamma=read'), tenant: 'Acmé 株式会社' });
    expect((await store.current()).binding('local', 'acme')).toEqual({
      tenant: 'Acmé 株式会社',
      grants: [{ name: 'gamma', capability: 'read' }],
    });
    const { version } = await store.current();
    await site.add(revocation(binding('acme')));
    expect(await streamsOf(store, 'acme')).toBeUndefined();
    expect((await store.current()).version).not.toBe(version);
    expect(store.head()).toEqual({ rows: 3, hash: hashLine((await site.lines())[2]) });
  });

  test('one name is three holders under two issuers and as a role', async () => {
    const site = await create();
    await site.add(binding('a/', 'one=read'), { ...binding('a/', 'two=read'), issuer: 'other' }, role('a/', 'b/=read'));
    const store = await site.open();
    expect([...(await store.current()).roles.around('a/')]).toEqual([['a/', [{ name: 'b/', capability: 'read' }]]]);
    await site.add(revocation(role('a/')));
    const grants = await store.current();
    expect([...grants.roles.around('a/')]).toEqual([]);
    expect(['local', 'other'].map((issuer) => grants.binding(issuer, 'a/').grants[0].name)).toEqual(['one', 'two']);
  });

  test('expiry changes the version and brings no older row back', async () => {
    const site = await create();
    const [soon, later] = [1, 2].map((hours) => new Date(Date.now() + hours * 3600e3).toISOString());
    await site.add(binding('acme', '*=read'), { ...binding('acme', 'alpha=read'), expires: soon });
    await site.add({ ...binding('renewed', 'alpha=read'), expires: soon }, binding('renewed', 'beta=read'));
    await site.add({ ...role('a/', 'b/=read'), expires: later });
    const store = await site.open();
    const { version } = await store.current();
    vi.useFakeTimers({ toFake: ['Date'], now: Date.parse(soon) - 1 });
    onTestFinished(() => void vi.useRealTimers());
    expect(await streamsOf(store, 'acme')).toEqual(['alpha=read']);
    expect((await store.current()).version).toBe(version);

    vi.setSystemTime(soon);
    expect(await streamsOf(store, 'acme')).toBeUndefined();
    expect(await streamsOf(store, 'renewed')).toEqual(['beta=read']);
    expect((await store.current()).version).not.toBe(version);
    expect([...(await store.current()).roles.around('a/')]).toHaveLength(1);
    const rows = await readRows(site.settings);
    expect(rowsInForce(rows).map(({ subject }) => subject)).toEqual(['renewed', 'a/']);
    expect(historyOf(rows, { subject: 'acme' }).map(({ seq }) => seq)).toEqual([1, 2]);

    vi.setSystemTime(later);
    expect([...(await store.current()).roles.around('a/')]).toEqual([]);
  });

  test.each([...DAMAGE, ...ROLLBACKS])('%s denies everyone until it is repaired', async (_, damage, reason) => {
    const site = await create();
    await addThreeRows(site);
    const store = await site.open();
    const sound = await site.lines();
    await site.setLines(await damage(sound, site));
    expect(await streamsOf(store, 'acme')).toMatch(reason);
    expect(await streamsOf(store, 'beta')).toMatch(/^store-unusable/);
    await site.setLines(sound);
    expect(await streamsOf(store, 'acme')).toEqual(['alpha=read']);
    await site.add(binding('acme', 'next=read'));
    expect(await streamsOf(store, 'acme')).toEqual(['next=read']);
  });

  test('a damaged store opens, denies, fails to verify and takes no row', async () => {
    const site = await create();
    await addThreeRows(site);
    const sound = await site.lines();
    for (const [, damage, reason] of DAMAGE) {
      const damaged = await damage(sound, site);
      await site.setLines(damaged);
      expect(await streamsOf(await site.open(), 'acme')).toMatch(reason);
      await expect(verifyStore(site.settings)).rejects.toThrow(reason);
      await expect(site.add(binding('acme', 'x=read'))).rejects.toThrow(reason);
      expect(await site.lines()).toEqual(damaged);
    }
  });

  test('verify finds a bad signature that the head vouches for', async () => {
    const site = await create();
    await addThreeRows(site);
    await site.setLines(await site.extended(await DAMAGE[1][1](await site.lines(), site), [binding('x', 'x=read')]));
    await expect(verifyStore(site.settings)).rejects.toThrow('row 4 does not match its signature');
  });

  test('a write of several rows counts only when whole, and the next writer drops a part', async () => {
    const site = await create();
    await site.add(binding('acme', 'alpha=read'));
    const store = await site.open();
    const whole = await site.extended(await site.lines(), [binding('acme', 'x=read'), binding('beta', 'y=read')]);
    await site.setLines(whole.slice(0, -1));
    expect(await streamsOf(store, 'acme')).toEqual(['alpha=read']);
    expect(await verifyStore(site.settings)).toMatchObject({ head: { rows: 1 }, unfinished: true });
    await site.add(binding('gamma', 'z=read'));
    expect([await streamsOf(store, 'acme'), await streamsOf(store, 'gamma')]).toEqual([['alpha=read'], ['z=read']]);
    expect(await verifyStore(site.settings)).toMatchObject({ head: { rows: 2 }, unfinished: false });
  });

  test('writers take turns, and a reader among them sees whole writes only', async () => {
    const site = await create();
    const store = await site.open();
    const next = ({ head }) => ['left', 'right'].map((subject) => binding(subject, `n${head.rows}=read`));
    let writing = true;
    const written = Promise.all(Array.from({ length: 12 }, () => writeRows(site.settings, 'test', next))).finally(
      () => {
        writing = false;
      },
    );
    while (writing) {
      const grants = await store.current();
      expect(grants.binding('local', 'left')?.grants).toEqual(grants.binding('local', 'right')?.grants);
      await new Promise(setImmediate);
    }
    await written;
    expect(await streamsOf(store, 'left')).toEqual(['n22=read']);
  });

  test('start-up, a write and catching up each check one signature, however many rows there are', async () => {
    const site = await create();
    const many = (prefix) => Array.from({ length: 2100 }, (_, n) => binding(`${prefix}${n}`, 'alpha=read'));
    await site.add(...many('a'));
    const verify = vi.spyOn(crypto.subtle, 'verify');
    onTestFinished(() => verify.mockRestore());
    const store = await site.open();
    expect(verify).toHaveBeenCalledTimes(1);
    await site.add(binding('b', 'beta=read'), binding('c', 'beta=read'));
    expect(verify).toHaveBeenCalledTimes(2);
    const parse = vi.spyOn(JSON, 'parse');
    onTestFinished(() => parse.mockRestore());
    expect(await streamsOf(store, 'c')).toEqual(['beta=read']);
    expect(await streamsOf(store, 'a2099')).toEqual(['alpha=read']);
    expect(verify).toHaveBeenCalledTimes(3);
    expect(parse.mock.calls.filter(([text]) => text.includes('"seq"'))).toHaveLength(2);
  });

  test('a key is rotated under a running store, and the old one is retired once the new one has signed', async () => {
    const site = await create();
    await site.add(binding('acme', 'alpha=read'));
    const store = await site.open();
    const keys = site.path('.rowfence', 'keys');
    const old = readdirSync(keys).find((name) => name.endsWith('.pub.jwk'));
    rmSync(`${keys}/signing.private.jwk`);
    await createMissingKeys(site.settings);
    const onlyOld = { ...site.settings, keys: { trusted: [`${keys}/${old}`] } };
    await expect(writeRows(onlyOld, 'test', () => [binding('x', 'x=read')])).rejects.toThrow(
      /signing key .* not trusted/,
    );

    await site.add(binding('beta', 'beta=read'));
    expect(await streamsOf(store, 'beta')).toEqual(['beta=read']);
    expect(await streamsOf(await site.open(onlyOld), 'acme')).toMatch(/row 2 names the key .* not trusted/);
    rmSync(`${keys}/${old}`);
    expect(await streamsOf(await site.open(), 'acme')).toEqual(['alpha=read']);
    expect(await verifyStore(site.settings)).toMatchObject({ head: { rows: 2 }, vouched: 1 });
  });
});
