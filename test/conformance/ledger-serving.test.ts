import { execFileSync } from 'node:child_process';
import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import pg from 'pg';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { ANONYMOUS_BURST } from '../../gateway/ledger/anonymous-cap.ts';
import { closedAfterTest, emptyLedger, STORES, sharedCluster } from '../ledger/stores.ts';
import { NO_POSTGRES, sql } from '../support/postgres.ts';
import { ROOT, Site } from '../support/site.ts';
import { startUpstream } from '../support/upstream.ts';

const cluster = sharedCluster();
const until = (condition) => vi.waitUntil(condition, { timeout: 30_000, interval: 20 });
const POLICY = {
  tools: {
    fleet_show: { classes: ['stream-state'], routes: ['GET /fleet'] },
    cost_show: { classes: ['cost'], routes: ['GET /cost'] },
  },
};

/** A ledger whose site can serve, and the token of a guest, who may call `/fleet` and not `/cost`. */
async function servable(kind) {
  const ledger = await emptyLedger(kind, cluster);
  const { site, url } = ledger;
  const upstream = closedAfterTest(await startUpstream());
  site.writeSettings({ upstream: { url: upstream.url }, ...(url && { store: { url } }) });
  site.writePolicy(POLICY);
  await site.ok('init');
  const [token] = await Promise.all([site.mint('acme', 'stream-state'), site.enroll('acme', 'alpha')]);
  return { ...ledger, token };
}

async function get(gateway, path, token = undefined) {
  const response = await fetch(gateway.url + path, { headers: token ? { authorization: `Bearer ${token}` } : {} });
  return { status: response.status, ref: (await response.json()).error?.ref };
}

async function denied(gateway, token) {
  const { status, ref } = await get(gateway, '/cost', token);
  expect(status).toBe(token ? 403 : 401);
  return ref;
}

/** Clients that are denied again and again, until `stop` or until the gateway is gone. */
function denyUnderLoad(gateway, token) {
  const refs = [];
  let going = true;
  const clients = Array.from({ length: 16 }, async () => {
    while (going) refs.push((await get(gateway, '/cost', token)).ref);
  });
  const ended = Promise.allSettled(clients);
  return {
    refs,
    more(count) {
      const wanted = refs.length + count;
      return until(() => refs.length >= wanted);
    },
    stop() {
      going = false;
      return ended;
    },
  };
}

const readiness = (gateway) => fetch(`${gateway.admin}/readyz`);
const isReady = async (gateway) => (await readiness(gateway)).ok;
const refsOnStderr = (gateway) => gateway.events.flatMap((line) => JSON.parse(line).row?.ref ?? []);

function without(refs, ...kept) {
  const known = new Set(kept.flat());
  return refs.filter((ref) => !known.has(ref));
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
  expect(await (await readiness(gateway)).text()).toContain('EFBIG');
  expect(await isReady(gateway)).toBe(false);
  await until(() => without([torn, during], refsOnStderr(gateway)).length === 0);
  await new Promise((resolve) => setTimeout(resolve, 1200));

  limitFiles('unlimited');
  await until(() => isReady(gateway));
  const after = await denied(gateway, token);
  expect(await rows({ kind: 'denial' })).toMatchObject([{ ref: after }, { ref: before }]);
  expect((await rows({ kind: 'outage' })).reduce((sum, { count }) => sum + count, 0)).toBe(2);
  expect((await verify()).breaks).toEqual([]);
  for (const name of await segments()) expect(statSync(path(name)).size).toBeGreaterThan(0);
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

  test('two replicas outlive a crash of the database, and every ref is in it or on their stderr', async () => {
    const { site, token, rows, verify } = await servable('postgresql');
    const gateways = await Promise.all([site.serve(), site.serve()]);
    const loads = gateways.map((gateway) => denyUnderLoad(gateway, token));
    const more = () => Promise.all(loads.map((load) => load.more(100)));
    await more();
    await (await cluster()).stop('immediate');
    try {
      await more();
      for (const gateway of gateways) expect(await isReady(gateway)).toBe(false);
    } finally {
      await (await cluster()).start();
    }
    for (const gateway of gateways) await until(() => isReady(gateway));
    await more();
    await Promise.all(loads.map((load) => load.stop()));

    for (const gateway of gateways) expect((await get(gateway, '/fleet', token)).status).toBe(200);
    await Promise.all(gateways.map((gateway) => gateway.stop()));
    const stored = (await rows({ kind: 'denial' })).map(({ ref }) => ref);
    for (const [index, { refs }] of loads.entries()) {
      expect(without(refs, stored, refsOnStderr(gateways[index]))).toEqual([]);
      expect(await site.ok('why', refs.at(-1))).toContain('missing-class');
    }
    expect((await verify()).breaks).toEqual([]);
  });

  test('a read-only database fails readiness with no denial to show it', async () => {
    const { site, url } = await servable('postgresql');
    const gateway = await site.serve();
    const name = new URL(url).pathname.slice(1);
    const setReadOnly = async (value) => {
      const admin = (await cluster()).url();
      await sql(admin, `ALTER DATABASE ${name} SET default_transaction_read_only = ${value}`);
      await sql(admin, 'SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = $1', [name]);
    };
    await setReadOnly('on');
    await until(async () => (await (await readiness(gateway)).text()).includes('read-only'));
    await setReadOnly('off');
    await until(() => isReady(gateway));
  });

  test('the roles of docs/postgresql.md can do what it says, and no more', async () => {
    const server = await cluster();
    const page = readFileSync(join(ROOT, 'docs/postgresql.md'), 'utf8');
    const [roles, grants] = [...page.matchAll(/```sql\n(.*?)```/gs)].map(([, block]) => block);
    const urlOf = (role) => server.url('rowfence', `rowfence_${role}`);
    const upstream = closedAfterTest(await startUpstream());
    const site = closedAfterTest(new Site({ policy: POLICY }));
    const actAs = (role) => site.writeSettings({ upstream: { url: upstream.url }, store: { url: urlOf(role) } });

    for (const statement of roles.trim().split('\n')) await sql(server.url(), statement);
    actAs('owner');
    await site.ok('init');
    await sql(urlOf('owner'), grants);
    actAs('operator');
    const [token] = await Promise.all([site.mint('acme', 'stream-state'), site.enroll('acme', 'alpha')]);

    actAs('gateway');
    await site.ok('check');
    const gateway = await site.serve();
    expect((await get(gateway, '/fleet', token)).status).toBe(200);
    const ref = await denied(gateway, token);
    expect(await site.run('why', ref)).toMatchObject({ status: 2, stderr: expect.stringContaining('permission') });

    actAs('operator');
    expect(await site.ok('why', ref)).toContain('missing-class');
    await site.ok('ledger', 'verify');
    for (const [role, statement] of [
      ['gateway', "INSERT INTO rowfence.bindings VALUES (9, '')"],
      ['gateway', 'DELETE FROM rowfence.ledger'],
      ['gateway', "UPDATE rowfence.ledger SET line = ''"],
      ['operator', 'DELETE FROM rowfence.ledger'],
      ['operator', 'DELETE FROM rowfence.bindings'],
    ]) {
      await expect(sql(urlOf(role), statement)).rejects.toThrow('permission denied');
    }
  });
});
