import { execFileSync, spawnSync } from 'node:child_process';
import { chmodSync, readFileSync, rmSync, statSync } from 'node:fs';
import pg from 'pg';
import { describe, expect, onTestFinished, test } from 'vitest';
import { ANONYMOUS_BURST } from '../../gateway/store/ledger/anonymous-cap.ts';
import { closedAfterTest, emptyLedger, entry, HOUR, STORES, sharedCluster } from '../store/ledger/stores.ts';
import { denyUnderLoad, get, isReady, readiness, refsOnStderr, without } from '../support/denials.ts';
import { NO_POSTGRES, sql } from '../support/postgres.ts';
import { BOUND_BY_MODES } from '../support/site.ts';
import { startUpstream } from '../support/upstream.ts';
import { until } from '../support/waiting.ts';

const cluster = sharedCluster();
const POLICY = {
  tools: {
    fleet_show: { classes: ['stream-state'], routes: ['GET /fleet'] },
    cost_show: { classes: ['cost'], routes: ['GET /cost'] },
  },
};

/** A ledger whose site can serve, and the token of a guest, who may call `/fleet` and not `/cost`. */
async function servable(kind, more = {}) {
  const ledger = await emptyLedger(kind, cluster);
  const { site, url } = ledger;
  const upstream = closedAfterTest(await startUpstream());
  site.writeSettings({ upstream: { url: upstream.url }, ...(url && { store: { url } }), ...more });
  site.writePolicy(POLICY);
  await site.ok('init');
  const [token] = await Promise.all([site.mint('acme', 'stream-state'), site.enroll('acme', 'alpha')]);
  return { ...ledger, token };
}

async function denied(gateway, token) {
  const { status, ref } = await get(gateway, '/cost', token);
  expect(status).toBe(token ? 403 : 401);
  return ref;
}

describe.each(STORES)('serving with the ledger in %s', (kind) => {
  test('kill -9 under a load of denials loses no ref that a client saw, and breaks no chain', async () => {
    const { site, token, rows, verify } = await servable(kind);
    const seen = [];
    for (let round = 0; round < 2; round++) {
      const gateway = await site.serve();
      const load = denyUnderLoad(gateway, token);
      await load.more(200);
      await gateway.stop('SIGKILL');
      await load.stop();
      seen.push(...load.refs);
    }
    const stored = (await rows({ tenant: 'acme', tool: 'cost_show', cause: 'missing-class' })).map(({ ref }) => ref);
    expect(without(seen, stored)).toEqual([]);
    expect(await verify()).toMatchObject({ segments: 2, breaks: [] });
  });

  test('with "keep", workers and replicas prune by themselves, once, and verify passes', async () => {
    const { site, token, process, rows, reader } = await servable(kind, { ledger: { keep: '2d' } });
    const write = await process();
    for (let hours = 90; hours >= 50; hours--) await write(Date.now() - hours * HOUR, entry({ tenant: 'old' }));
    const kept = entry();
    await write(Date.now() - 47 * HOUR, kept);
    await site.ok('check');
    expect(await rows({ tenant: 'old' })).toHaveLength(41);

    const gateways = await Promise.all([site.serve({ args: ['--workers', '2'] }), site.serve()]);
    await until(() => gateways.some((gateway) => gateway.said('ledger pruned').length > 0));
    for (const gateway of gateways) {
      expect(await reader.find(await denied(gateway, token))).toBeDefined();
      expect(await readiness(gateway)).toBe('200 ready');
    }
    expect(await rows({ tenant: 'old' })).toEqual([]);
    expect(await rows({ kind: 'prune' })).toMatchObject([{ count: 41 }]);
    expect(await site.ok('why', kept.ref)).toContain('missing-class');
    expect(await site.ok('ledger', 'verify')).toContain('intact');
  });
});

test('a flood without tokens is capped, and SIGTERM writes the count of the rest', async () => {
  const { site, token, rows, reader } = await servable('files');
  const gateway = await site.serve();
  const flood = denyUnderLoad(gateway, undefined);
  await flood.more(3 * ANONYMOUS_BURST);
  await flood.stop();
  expect(await reader.find(await denied(gateway, token))).toMatchObject({ tenant: 'acme' });
  expect(await gateway.stop()).toBe(0);

  const kept = (await rows({ cause: 'token-missing' })).map(({ ref }) => ref);
  const counted = without(flood.refs, kept);
  expect(kept.length).toBeLessThan(ANONYMOUS_BURST + 60);
  expect(await rows({ kind: 'summary' })).toMatchObject([{ count: counted.length }]);
  expect(await gateway.logged(counted[0])).toMatchObject({ cause: 'token-missing' });
});

test.runIf(process.platform === 'linux')('a full disk fails readiness and loses no row, and both recover', async () => {
  const { site, token, rows, verify, segments, path } = await servable('files');
  const gateway = await site.serve();
  const limitFiles = (bytes) => execFileSync('prlimit', ['--pid', String(gateway.child.pid), `--fsize=${bytes}:`]);
  const before = await denied(gateway, token);
  const file = path((await segments())[0]);

  // Room for part of a row only, and then for no new segment either.
  limitFiles(statSync(file).size + 50);
  const torn = await denied(gateway, token);
  limitFiles(0);
  expect(readFileSync(file, 'utf8')).not.toMatch(/\n$/);
  const during = await denied(gateway, token);
  expect(await readiness(gateway)).toMatch(/^503 ledger: .*EFBIG/);
  await until(() => without([torn, during], refsOnStderr(gateway)).length === 0);
  await new Promise((resolve) => setTimeout(resolve, 1200));

  limitFiles('unlimited');
  await until(() => isReady(gateway));
  const after = await denied(gateway, token);
  await until(async () => (await gateway.metric('rowfence_ledger_rows_waiting')) === 0);
  expect(await rows({ kind: 'denial' })).toMatchObject([after, during, torn, before].map((ref) => ({ ref })));
  expect((await rows({ kind: 'outage' })).reduce((sum, { count }) => sum + count, 0)).toBe(2);
  expect((await verify()).breaks).toEqual([]);
  for (const name of await segments()) expect(statSync(path(name)).size).toBeGreaterThan(0);
});

/** Runs a command whose ledger is a copy on a disk of 256 KiB, which that process alone has, and which is full. */
const ON_FULL_DISK = [
  ...['unshare', '--map-root-user', '--mount', 'sh', '-ec'],
  `cp -r .rowfence/ledger seed
   mount -t tmpfs -o size=256k tmpfs .rowfence/ledger
   cp -r seed/. .rowfence/ledger
   cat /dev/zero > .rowfence/ledger/filler 2> /dev/null || exec "$@"`,
  'sh',
];

// Most containers may not mount. There the limit on a file's size, above, is the only full disk.
const CAN_MOUNT = spawnSync('unshare', ['-r', '-m', 'mount', '-t', 'tmpfs', 'tmpfs', '/mnt']).status === 0;

test.runIf(CAN_MOUNT)(
  'on a disk with no space left, "keep" still prunes, and each ref is stored once there is',
  async () => {
    const { site, token, process } = await servable('files', { ledger: { keep: '1d' } });
    const write = await process();
    for (const hours of [50, 48, 1]) await write(Date.now() - hours * HOUR, entry());
    const gateway = await site.serve({ under: ON_FULL_DISK });
    const state = `/proc/${gateway.child.pid}/root${site.path('.rowfence')}`;
    site.writeSettings({ state });
    await until(() => gateway.said('ledger pruned').length > 0);

    const load = denyUnderLoad(gateway, token);
    await load.more(150);
    await load.stop();
    expect(await readiness(gateway)).toMatch(/^503 ledger: .*ENOSPC/);
    expect((await get(gateway, '/fleet', token)).status).toBe(200);
    expect(await gateway.metric('rowfence_ledger_rows_waiting')).toBeGreaterThan(100);

    rmSync(`${state}/ledger/filler`);
    await until(async () => (await isReady(gateway)) && (await gateway.metric('rowfence_ledger_rows_waiting')) === 0);
    const stored = JSON.parse(await site.ok('ledger', 'list', '--json', '--since', '30m', '--limit', '1000'));
    expect(stored.flatMap(({ ref }) => ref ?? []).sort()).toEqual(load.refs.toSorted());
    expect(stored.filter(({ kind }) => kind === 'prune')).toMatchObject([{ count: 2 }]);
    expect(await site.ok('ledger', 'verify')).toContain('intact');
  },
);

test.runIf(process.platform === 'linux')('a read-only folder stops a start, and fails readiness at once', async () => {
  const { site, token, reader } = await servable('files');
  const folder = site.path('.rowfence/ledger');
  const serve = () => site.serve({ under: BOUND_BY_MODES });
  onTestFinished(() => chmodSync(folder, 0o755));
  const gateway = await serve();

  chmodSync(folder, 0o555);
  await expect(serve()).rejects.toThrow(/exited 2: .*cannot be written: EACCES/);
  await expect.poll(() => readiness(gateway), { timeout: 10_000 }).toMatch(/^503 ledger: .*EACCES/);
  expect((await get(gateway, '/fleet', token)).status).toBe(200);
  const during = await denied(gateway, token);
  await until(() => refsOnStderr(gateway).includes(during));

  chmodSync(folder, 0o755);
  await until(() => isReady(gateway));
  expect(await reader.find(await denied(gateway, token))).toMatchObject({ tenant: 'acme' });
});

describe.skipIf(NO_POSTGRES)('serving from PostgreSQL', () => {
  test('a denial does not leave until its row is stored', async () => {
    const { site, token, url, reader } = await servable('postgresql');
    const gateway = await site.serve();
    const holder = new pg.Client(url);
    await holder.connect();
    onTestFinished(() => holder.end());
    await holder.query('BEGIN; LOCK rowfence.ledger');
    const answer = denied(gateway, token);
    const held = await Promise.race([answer, new Promise((resolve) => setTimeout(resolve, 400, 'held'))]);
    await holder.query('COMMIT');
    expect(held).toBe('held');
    expect(await reader.find(await answer)).toMatchObject({ cause: 'missing-class' });
  });

  test('a read-only database degrades readiness with no denial to show it', async () => {
    const { site, url } = await servable('postgresql');
    const gateway = await site.serve();
    const name = new URL(url).pathname.slice(1);
    const setReadOnly = async (value) => {
      const admin = (await cluster()).url();
      await sql(admin, `ALTER DATABASE ${name} SET default_transaction_read_only = ${value}`);
      await sql(admin, 'SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = $1', [name]);
    };
    await setReadOnly('on');
    await until(async () => /^200 ready, but degraded\nledger: .*read-only/.test(await readiness(gateway)));
    await setReadOnly('off');
    await until(() => isReady(gateway));
  });
});
