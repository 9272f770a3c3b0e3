import { readFileSync, renameSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { addThreeRows, binding, DAMAGE, onEachStore, ROLLBACKS, StoreSite } from '../store/bindings/stores.ts';
import { readiness } from '../support/denials.ts';
import { sendJson, startUpstream } from '../support/upstream.ts';

const classes = ['stream-state'];
const POLICY = {
  tools: {
    fleet_show: { classes, routes: ['GET /fleet'] },
    stream_detail: { classes, routes: ['GET /streams/:slug'] },
  },
};

/** A site whose upstream answers with the slice that it was sent, and a way to call it as `acme`. */
async function prepare(create) {
  const upstream = await startUpstream(({ headers }, response) => sendJson(response, headers['x-stream-slice']));
  onTestFinished(() => upstream.close());
  const site = await create({ settings: { upstream: { url: upstream.url } }, policy: POLICY });
  const token = await site.mint('acme');
  /** The slice that the upstream was sent, or the cause that the gateway logged for its denial. */
  const ask = async (gateway, path = '/fleet') => {
    const answer = await gateway.get(path, { token });
    return answer.status === 403 ? gateway.cause(answer) : answer.json();
  };
  return { site, ask };
}

const revoke = (site, ...flags) => site.ok('identity', 'revoke', '--actor', 'test', ...flags);

onEachStore((create) => {
  test('each change is in force on the very next call', async () => {
    const { site, ask } = await prepare(create);
    const gateway = await site.serve();
    expect(await ask(gateway)).toBe('unbound');
    await site.enroll('acme', 'acmeCo/=admin');
    expect(await ask(gateway)).toEqual(['acmeCo/']);

    const role = ['--kind', 'role-grant', '--subject', 'acmeCo/'];
    await site.ok('identity', 'enroll', ...role, '--actor', 'test', '--stream', 'charlieCo/');
    expect(await ask(gateway)).toEqual(['acmeCo/', 'charlieCo/']);
    await revoke(site, ...role);
    expect(await ask(gateway)).toEqual(['acmeCo/']);

    await revoke(site, '--subject', 'acme', '--keep-binding');
    expect(await ask(gateway)).toEqual([]);
    expect(await ask(gateway, '/streams/alpha')).toBe('argument-outside-slice');
    await revoke(site, '--subject', 'acme');
    expect(await ask(gateway)).toBe('unbound');
  });

  test('a binding ends when it expires, though its slice was cached and an older row is wider', async () => {
    const { site, ask } = await prepare(create);
    const gateway = await site.serve();
    const expires = new Date(Date.now() + 3000);
    await site.add(binding('acme', '*=read'), { ...binding('acme', 'alpha=read'), expires: expires.toISOString() });
    expect(await ask(gateway)).toEqual(['alpha']);
    await sleep(expires - Date.now() + 5);
    expect(await ask(gateway)).toBe('unbound');
  });

  test('each kind of tampering denies and fails readiness, and its repair is enough', async () => {
    const { site, ask } = await prepare(create);
    await addThreeRows(site);
    const gateway = await site.serve();
    const sound = await site.lines();
    for (const [name, damage, reason] of [...DAMAGE, ...ROLLBACKS]) {
      await site.setLines(await damage(sound, site));
      expect(await ask(gateway), name).toBe('store-unusable');
      expect(await readiness(gateway), name).toMatch(new RegExp(`^503 store: .*${reason.source}`));
      await site.setLines(sound);
      expect([await ask(gateway), await readiness(gateway)], name).toEqual([['alpha'], '200 ready']);
    }
  });

  test('the signing key is rotated with no restart, and serving needs no private key', async () => {
    const { site, ask } = await prepare(create);
    await site.enroll('acme', 'alpha');
    rmSync(site.path('.rowfence/keys/signing.private.jwk'));
    const gateway = await site.serve();
    expect(await ask(gateway)).toEqual(['alpha']);
    await site.ok('init');
    await site.enroll('acme', 'beta');
    expect(await ask(gateway)).toEqual(['beta']);
  });
});

test('a gateway that starts on a forged store denies and is not ready, and check says why', async () => {
  const { site, ask } = await prepare(StoreSite.create);
  await addThreeRows(site);
  const sound = await site.lines();
  const [, forge, reason] = DAMAGE[0];
  await site.setLines(await forge(sound, site));
  const gateway = await site.serve();
  expect(await ask(gateway)).toBe('store-unusable');
  expect(await readiness(gateway)).toMatch(reason);
  expect(await site.run('check')).toMatchObject({ status: 2, stderr: expect.stringMatching(reason) });
  await site.setLines(sound);
  expect(await ask(gateway)).toEqual(['alpha']);
});

test('a file that is cut mid-row, deleted or swapped for another denies and fails readiness', async () => {
  const { site, ask } = await prepare(StoreSite.create);
  await addThreeRows(site);
  const gateway = await site.serve();
  const sound = readFileSync(site.file);
  const swapIn = (content) => {
    writeFileSync(`${site.file}.new`, content);
    renameSync(`${site.file}.new`, site.file);
  };
  const other = await site.extended([], Array(3).fill(binding('acme', '*=read')));
  for (const damage of [
    () => truncateSync(site.file, sound.length - 50),
    () => rmSync(site.file),
    () => swapIn(`${other.join('\n')}\n`),
  ]) {
    damage();
    expect(await ask(gateway)).toBe('store-unusable');
    expect(await readiness(gateway)).toMatch(/^503 store: .*already verified/);
    swapIn(sound);
    expect([await ask(gateway), await readiness(gateway)]).toEqual([['alpha'], '200 ready']);
  }
});
