import { createHash } from 'node:crypto';
import { readFileSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { event, rpc, startEvents } from '../support/messages.ts';
import { useRig } from '../support/rig.ts';
import { ROOT } from '../support/site.ts';
import { TOOLS, threeTenants } from '../support/tenants.ts';
import { until } from '../support/waiting.ts';

const TRACE = '4bf92f3577b34da6a3ce929d0e0e4736';
const TRACING = { traceparent: `00-${TRACE}-00f067aa0ba902b7-01`, tracestate: 'vendor=1' };

const tools = {
  ...TOOLS,
  trial: { classes: ['cost'], routes: ['GET /trial'], shadow: true },
  patient: { classes: ['cost'], routes: ['GET /patient'], floor_ms: 2000 },
  detail: { classes: ['cost'], routes: ['GET /detail/:id'] },
};
const resources = { 'fleet://things/{id}': { classes: ['cost'] } };
const rig = useRig(
  threeTenants({
    policy: { tools, resources, passthrough: [{ route: 'GET /open/*rest', access: 'public' }] },
  }),
);
let gateway;

beforeAll(async () => {
  gateway = await rig.serve();
});

const page = async (path, options) => fetch(gateway.admin + path, options);
const scrape = async () => (await page('/metrics')).text();

/** By how much some work changes each of the gateway's own counters. */
async function counted(work) {
  await gateway.settled();
  const before = await gateway.metrics();
  await work();
  await gateway.settled();
  const changes = [...(await gateway.metrics())].map(([series, value]) => [series, value - (before.get(series) ?? 0)]);
  return Object.fromEntries(changes.filter(([series, by]) => by !== 0 && /^rowfence_\w+_(total|count)\b/.test(series)));
}

describe('the admin port', () => {
  test('has three pages and nothing else, and the main port has none of them', async () => {
    expect(await (await page('/healthz?probe')).text()).toBe('ok\n');
    expect(await gateway.ready()).toEqual([200, 'ready\n']);
    expect((await page('/metrics')).headers.get('content-type')).toContain('version=0.0.4');
    for (const path of ['/', '/rows', '/mcp', '/metrics/']) expect((await page(path)).status).toBe(404);
    expect((await page('/metrics', { method: 'POST' })).status).toBe(404);
    for (const path of ['/healthz', '/readyz', '/metrics'])
      expect((await gateway.get(path, { as: 'root' })).status).toBe(403);
  });

  test.each([
    ['store', 'bindings.jsonl'],
    ['ledger', 'ledger'],
  ])('is not ready, but alive, while the %s is unusable', async (part, name) => {
    const path = rig.site.path('.rowfence', name);
    renameSync(path, `${path}.away`);
    await until(async () => (await gateway.ready())[0] === 503);
    expect((await gateway.ready())[1]).toMatch(new RegExp(`^${part}: `));
    expect(await gateway.metric('rowfence_ready')).toBe(0);
    expect((await page('/healthz')).status).toBe(200);
    renameSync(`${path}.away`, path);
    await until(async () => (await gateway.metric('rowfence_ready')) === 1);
  });

  test('is not ready until it has the keys of every issuer', async () => {
    rig.issuer.down = true;
    const keyless = await rig.serve({ limits: { buffered_bytes: 1000 } });
    expect(await keyless.ready()).toEqual([503, expect.stringMatching(/^keys: /)]);
    expect(await keyless.get('/rows')).toMatchObject({ status: 503, headers: { 'retry-after': '1' } });
    await until(() => keyless.said('not ready').length > 0);
    expect(keyless.said('the largest bodies cannot be held')[0].problem).toContain('500 bytes');
    rig.issuer.down = false;
    await until(async () => (await keyless.ready())[0] === 200);
    await keyless.stop();
  });

  test('that is taken stops the start, with the key to change', async () => {
    rig.site.writeSettings({ admin: new URL(gateway.admin).host });
    const { status, stderr } = await rig.site.run('serve');
    expect([status, stderr]).toEqual([2, expect.stringMatching(/EADDRINUSE.*change "admin"/)]);
  });
});

describe('metrics', () => {
  test('start with what is in force, and with violations at zero', async () => {
    const hash = createHash('sha256')
      .update(readFileSync(rig.site.path('policy.yaml')))
      .digest('hex');
    const rows = readFileSync(rig.site.path('.rowfence/bindings.jsonl'), 'utf8').trim().split('\n');
    const head = createHash('sha256').update(rows.at(-1)).digest('hex');
    expect(Object.fromEntries(await gateway.metrics())).toMatchObject({
      [`rowfence_policy_info{hash="${hash}"}`]: 1,
      [`rowfence_store_info{head="${head}"}`]: 1,
      rowfence_store_rows: 3,
      'rowfence_policy_reloads_total{result="failed"}': 0,
      'rowfence_boundary_violations_total{tool="cost",shadow="false"}': 0,
      'rowfence_boundary_violations_total{tool="trial",shadow="true"}': 0,
      rowfence_log_lines_dropped_total: 0,
    });
  });

  test('count an answer, its bytes and its time', async () => {
    rig.answers({ stream: 'alpha' });
    expect(await counted(() => gateway.get('/rows'))).toEqual({
      'rowfence_requests_total{tool="rows",status="200"}': 1,
      'rowfence_request_duration_seconds_count{tool="rows"}': 1,
      rowfence_inspected_bytes_total: 18,
    });
  });

  test('count a violation, and that it was found after the floor', async () => {
    rig.upstream.answer = (_request, response) =>
      setTimeout(() => startEvents(response).end(event({ stream: 'beta' })), 30);
    expect(await counted(() => gateway.get('/cost'))).toEqual({
      'rowfence_requests_total{tool="cost",status="403"}': 1,
      'rowfence_denials_total{tool="cost",cause="boundary-violation"}': 1,
      'rowfence_boundary_violations_total{tool="cost",shadow="false"}': 1,
      rowfence_denials_over_floor_total: 1,
    });
  });

  test('do not count a denial within its floor, or a failed upstream, as late', async () => {
    rig.upstream.answer = (_request, response) => setTimeout(() => response.destroy(), 30);
    const both = () => Promise.all([gateway.get('/patient', { as: 'nobody' }), gateway.get('/rows')]);
    const changes = await counted(both);
    expect(changes).toMatchObject({
      'rowfence_denials_total{tool="patient",cause="unbound"}': 1,
      'rowfence_denials_total{tool="rows",cause="upstream-error"}': 1,
    });
    expect(changes.rowfence_denials_over_floor_total).toBeUndefined();
    const seconds = await gateway.metric('rowfence_request_duration_seconds_sum{tool="patient"}');
    expect(seconds > 1.9 && seconds < 60).toBe(true);
  });

  test('show a shadow violation while its stream is still open, and only once', async () => {
    const series = 'rowfence_boundary_violations_total{tool="trial",shadow="true"}';
    const changes = await counted(async () => {
      rig.upstream.answer = (_request, response) => startEvents(response).write(event({ stream: 'beta' }));
      const response = await gateway.open('GET', '/trial');
      expect(Object.fromEntries(await gateway.metrics())).toMatchObject({ [series]: 1, rowfence_open_requests: 1 });
      response.destroy();
    });
    expect(changes).toEqual({
      [series]: 1,
      'rowfence_requests_total{tool="trial",status="200"}': 1,
      rowfence_inspected_bytes_total: 17,
    });
  });

  test('take no label from a caller', async () => {
    rig.answers({});
    const posts = [
      rpc('tools/call', { name: 'chosen' }),
      rpc('prompts/get', { name: 'chosen' }),
      rpc('resources/read', { uri: 'chosen://x' }),
      rpc('resources/read', { uri: 'fleet://things/chosen' }),
      rpc('completion/complete', { ref: { type: 'ref/prompt', name: 'chosen' }, argument: { name: 'chosen' } }),
      rpc('chosen/method'),
      JSON.stringify({ jsonrpc: '2.0', method: 'notifications/chosen' }),
    ];
    for (const body of posts) await gateway.send('POST', '/mcp', { body });
    for (const path of ['/chosen', '/detail/chosen', '/open/chosen', '/rows?stream=chosen', '/../chosen']) {
      for (const as of ['acme', 'chosen', null]) await gateway.get(path, { as });
    }
    for (const path of ['/mcp', '/rows']) await gateway.send('PROPFIND', path);
    await gateway.settled();
    const text = await scrape();
    expect(text).not.toMatch(/chosen|PROPFIND|acme/);
    expect(text).toContain('rowfence_denials_total{tool="other",cause="undeclared"}');
    expect(text).toContain('rowfence_requests_total{tool="GET /open/*rest",status="200"} 3');
  });

  test('are the ones that the manual lists, and include all that the alerts and the dashboard read', async () => {
    const text = await scrape();
    const served = Array.from(text.matchAll(/^# TYPE (\w+)/gm), ([, name]) => name);
    const read = (path) => readFileSync(join(ROOT, path), 'utf8');
    const listed = Array.from(read('docs/operations.md').matchAll(/^\| `(rowfence_\w+)`/gm), ([, name]) => name);
    expect(listed.sort()).toEqual(served.filter((name) => name.startsWith('rowfence_')).sort());
    const used = (read('deploy/prometheus/alerts.yaml') + read('deploy/grafana/dashboard.json')).match(
      /\b(rowfence|process|nodejs)_\w+/g,
    );
    expect(served).toEqual(expect.arrayContaining(used.map((name) => name.replace(/_bucket$/, ''))));
    expect(Math.abs(Date.now() / 1000 - (await gateway.metric('process_start_time_seconds')))).toBeLessThan(3600);
  });
});

describe('the access log', () => {
  const lineOf = (path) => until(() => gateway.log.find((line) => line.path === path));

  test('names the caller and the trace, which crosses both ways, and holds no token, query or body', async () => {
    rig.answers({ secret: 1 }, 200, { tracestate: 'vendor=2' });
    const headers = { ...TRACING, ...(await rig.bearer('acme', { act: { sub: 'dana' } })) };
    const answer = await gateway.get('/detail/traced?secret=1', { headers });
    expect(rig.upstream.received.at(-1).headers).toMatchObject(TRACING);
    expect(answer.headers.tracestate).toBe('vendor=2');
    expect(await lineOf('/detail/traced')).toEqual({
      level: 30,
      time: expect.stringMatching(/^\d{4}-.*Z$/),
      method: 'GET',
      path: '/detail/traced',
      status: 200,
      ms: expect.any(Number),
      tool: 'detail',
      tenant: 'acme',
      issuer: rig.issuer.url,
      subject: 'acme',
      actor: 'dana',
      trace_id: TRACE,
    });
  });

  test('has the trace of a passthrough route, and none for a malformed header', async () => {
    await gateway.get('/open/traced', { headers: TRACING });
    expect(rig.upstream.received.at(-1).headers).toMatchObject(TRACING);
    expect((await lineOf('/open/traced')).trace_id).toBe(TRACE);
    await gateway.get('/open/malformed', { headers: { traceparent: '00-"x"-1-01' } });
    expect((await lineOf('/open/malformed')).trace_id).toBeUndefined();
  });

  test('cuts what a caller chose, and keeps it on its line', async () => {
    const name = '"}\n{'.repeat(1000);
    const { text } = await gateway.send('POST', '/mcp', { body: rpc('tools/call', { name }) });
    expect((await gateway.logged(JSON.parse(text).error.data.error.ref)).tool).toBe(name.slice(0, 256));
    await gateway.get(`/${'p'.repeat(1000)}`);
    await lineOf(`/${'p'.repeat(255)}`);
  });
});
