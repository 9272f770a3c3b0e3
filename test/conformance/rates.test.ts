import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { startFleet } from '../../fixtures/fleet/server.ts';
import { NO_POSTGRES, Postgres, sql } from '../support/postgres.ts';
import { useRig } from '../support/rig.ts';
import { CLIENTS, connectClient } from '../support/sdk-clients.ts';
import { sendJson } from '../support/upstream.ts';
import { until } from '../support/waiting.ts';

const classes = ['stream-state'];
const policy = {
  tools: {
    fleet_show: { classes, routes: ['GET /fleet'] },
    export: { classes: ['cost'], routes: ['GET /export'], rate: '2/h' },
  },
};
const bindings = [
  { subject: 'acme', streams: ['alpha'] },
  { subject: 'acme-bot', tenant: 'acme', streams: ['alpha'] },
  { subject: 'owner', tenant: 'label', streams: ['beta'] },
  { subject: 'beta', streams: ['beta'] },
];
const rig = useRig({ policy, bindings });

async function serve(settings, options) {
  const gateway = await rig.serve(settings, options);
  onTestFinished(() => gateway.stop('SIGKILL'));
  return gateway;
}

/** The statuses of requests sent one after another, to the gateways in turn. */
async function statuses(gateways, count, path = '/fleet', options = {}) {
  const got = [];
  for (let at = 0; at < count; at++) got.push((await gateways[at % gateways.length].get(path, options)).status);
  return got;
}

/** Starts calls that the upstream leaves open, and gives what answers them. */
async function holdCalls(gateways, count) {
  const held = [];
  rig.upstream.answer = (_request, response) => held.push(response);
  const calls = Array.from({ length: count }, (_, at) => gateways[at % gateways.length].get('/fleet'));
  await until(() => held.length === count);
  rig.answers({});
  return () => Promise.all([...held.map((response) => sendJson(response, {})), ...calls]);
}

/** Every kind of limit holds for the gateways together. */
async function expectSharedLimits(gateways) {
  const release = await holdCalls(gateways, 2);
  expect(await statuses(gateways, 2)).toEqual([429, 429]);
  await release();
  await until(async () => (await statuses(gateways, 2)).join() === '200,200');

  expect(await statuses(gateways, 6, '/fleet', { as: 'beta' })).toEqual([200, 200, 200, 429, 429, 429]);
  expect(await statuses(gateways, 4, '/export')).toEqual([200, 200, 429, 429]);
  await statuses(gateways, 3, '/secret', { as: 'owner' });
  // No answer waits for its denial to be counted.
  for (const gateway of gateways)
    await until(async () => (await gateway.get('/fleet', { as: 'owner' })).status === 429);
}
const SHARED = { concurrent: 2, denials: '3/h', tenants: { beta: { calls: '3/h' } } };

test('calls are counted for each tenant, and refused alike before they are judged', async () => {
  const gateway = await serve({ rate: { calls: '3/h', tenants: { beta: { calls: '4 / H' } } } });
  expect(await statuses([gateway], 2)).toEqual([200, 200]);
  expect(await statuses([gateway], 2, '/fleet', { as: 'acme-bot' })).toEqual([200, 429]);
  const rows = rig.site.ledgerText();
  for (const path of ['/fleet', '/secret', '/fleet?slug=beta']) {
    const { status, text, headers } = await gateway.get(path);
    expect([status, text]).toEqual([429, '{"error":{"class":"rate-limited"}}']);
    expect(Number(headers['retry-after'])).toBeGreaterThan(3500);
  }
  expect([rig.upstream.received.length, rig.site.ledgerText()]).toEqual([3, rows]);
  expect(await statuses([gateway], 5, '/fleet', { as: 'beta' })).toEqual([200, 200, 200, 200, 429]);
  await until(async () => (await gateway.metric('rowfence_rate_limited_total{limit="calls"}')) === 5);
  const logged = await until(() => gateway.log.find(({ status, tenant }) => status === 429 && tenant === 'beta'));
  expect(logged.limit).toBe('calls');
});

test('a caller who waits as long as it is told to is served', async () => {
  const gateway = await serve({ rate: { calls: '1/s' } });
  const refused = await until(async () => {
    const answer = await gateway.get('/fleet');
    return answer.status === 429 && answer;
  });
  await sleep(Number(refused.headers['retry-after']) * 1000 + 20);
  expect((await gateway.get('/fleet')).status).toBe(200);
});

test("denials of every cause brake the tenant, and an upstream's failures do not", async () => {
  const gateway = await serve({ rate: { denials: '3/h' } });
  rig.answers('Down', 500, { 'content-type': 'text/plain' });
  expect(await statuses([gateway], 4)).toEqual([500, 500, 500, 500]);
  rig.answers({ slug: 'beta' });
  for (const path of ['/secret', '/fleet?slug=beta', '/fleet']) expect((await gateway.get(path)).status).toBe(403);
  rig.answers({});
  expect(await statuses([gateway], 1)).toEqual([429]);
  expect(await statuses([gateway], 1, '/fleet', { as: 'beta' })).toEqual([200]);
});

test('a refused WebSocket handshake is braked like any denial', async () => {
  const gateway = await serve({ rate: { denials: '2/h' } });
  const headers = { connection: 'Upgrade', upgrade: 'websocket' };
  expect(await statuses([gateway], 3, '/fleet', { headers })).toEqual([403, 403, 429]);
});

test('a subject with no binding is braked alone, whichever tenant has its name', async () => {
  const gateway = await serve({ rate: { denials: '2/h' } });
  expect(await statuses([gateway], 3, '/fleet', { as: 'label' })).toEqual([403, 403, 429]);
  expect(await statuses([gateway], 1, '/fleet', { as: 'owner' })).toEqual([200]);
  expect(await statuses([gateway], 3, '/fleet', { as: null })).toEqual([401, 401, 401]);
});

test("a tool's own rate needs no block, spans MCP and its route, and shows nothing to a caller without its class", async () => {
  const gateway = await serve();
  expect(await statuses([gateway], 3, '/export', { claims: { scope: 'stream-state' } })).toEqual([403, 403, 403]);
  expect(await statuses([gateway], 3, '/export')).toEqual([200, 200, 429]);
  expect((await gateway.call('export', {})).status).toBe(429);
  expect(await statuses([gateway], 1, '/export', { as: 'beta' })).toEqual([200]);
  expect(await statuses([gateway], 100)).not.toContain(429);
});

test('calls in progress are limited, but a cancellation still gets through', async () => {
  const gateway = await serve({ rate: { concurrent: 2 } });
  const release = await holdCalls([gateway], 2);
  expect((await gateway.call('fleet_show', {})).status).toBe(429);
  const withoutId = { jsonrpc: '2.0', method: 'tools/call', params: { name: 'fleet_show' } };
  expect((await gateway.post(withoutId)).status).toBe(429);
  expect(await statuses([gateway], 1, '/fleet', { as: 'beta' })).toEqual([200]);
  rig.answers('', 202);
  const cancel = { jsonrpc: '2.0', method: 'notifications/cancelled', params: { requestId: 1 } };
  expect((await gateway.post(cancel)).status).toBe(202);
  await release();
  rig.answers({});
  expect(await statuses([gateway], 3, '/secret')).toEqual([403, 403, 403]);
  expect(await statuses([gateway], 3)).toEqual([200, 200, 200]);
});

test.each(Object.keys(CLIENTS))('the %s client sees a 429 as an error, and keeps its session', async (kind) => {
  const fleet = await startFleet();
  onTestFinished(() => fleet.close());
  const gateway = await serve({ upstream: { url: fleet.url }, rate: { denials: '100/h' } });
  const { call, transport } = await connectClient(kind, gateway.url, await rig.token());
  const { sessionId } = transport;
  await statuses([gateway], 2, '/export');
  await expect(call('export')).rejects.toThrow(/Too many requests/);
  expect((await call('fleet_show')).content[0].text).toContain('alpha');
  expect(transport.sessionId).toBe(sessionId);
});

test('rates hold across two workers', async () => {
  const gateway = await serve({ rate: SHARED }, { args: ['--workers', '2'] });
  await expectSharedLimits([gateway]);
  expect(gateway.said('rates are counted by this worker alone')).toEqual([]);
});

test('metrics name a limited number of tenants, and only when asked to', async () => {
  const series = async (settings) => {
    const gateway = await serve(settings);
    for (const as of ['unbound', 'acme', 'beta', 'owner', 'acme']) await gateway.get('/fleet', { as });
    await gateway.call('secret', {});
    await gateway.settled();
    return Object.fromEntries([...(await gateway.metrics())].filter(([name]) => name.includes('tenant')));
  };
  expect(await series()).toEqual({});
  expect(await series({ metrics: { tenants: 1 } })).toEqual({
    'rowfence_tenant_requests_total{tenant="acme",outcome="allowed"}': 2,
    'rowfence_tenant_requests_total{tenant="acme",outcome="denied"}': 1,
    'rowfence_tenant_requests_total{tenant="(other)",outcome="allowed"}': 2,
  });
});

describe.skipIf(NO_POSTGRES)('on PostgreSQL', () => {
  let postgres;
  const settings = (rate, role) => ({ rate, store: { url: postgres.url('postgres', role), max_stale_ms: 60_000 } });
  const write = (more) => rig.site.writeSettings({ issuers: [rig.issuer.entry], ...more });

  beforeAll(async () => {
    postgres = await Postgres.create();
    write(settings());
    await rig.site.ok('init');
    await rig.apply(bindings);
  });
  afterAll(() => postgres.close());

  test('a missing table or grant stops the start, with what to do', async () => {
    write(settings(SHARED));
    expect((await rig.site.run('check')).stderr).toMatch(/no rates tables.*rowfence init/);
    expect(await rig.site.ok('init')).toContain('rates tables');
    await sql(
      postgres.url(),
      'CREATE ROLE reader LOGIN; GRANT pg_read_all_data TO reader; GRANT INSERT ON rowfence.ledger TO reader',
    );
    write(settings(SHARED, 'reader'));
    expect((await rig.site.run('check')).stderr).toMatch(/table rates\. Grant it/);
  });

  test('rates hold across two replicas', async () => {
    await expectSharedLimits([await serve(settings(SHARED)), await serve(settings(SHARED))]);
  });

  test('while the database is away, a replica counts by itself', async () => {
    const gateway = await serve(settings({ calls: '2/h' }));
    await postgres.stop();
    expect(await statuses([gateway], 3)).toEqual([200, 200, 429]);
    expect(gateway.said('rates are counted by this replica alone')).toHaveLength(1);
  });
});
