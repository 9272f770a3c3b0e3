import { readFileSync, renameSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, expect, test } from 'vitest';
import { rpc } from '../support/messages.ts';
import { useRig } from '../support/rig.ts';
import { TOOLS, threeTenants } from '../support/tenants.ts';
import { until } from '../support/waiting.ts';

const ANSWERED = 'rowfence_requests_total{tool="rows",status="200"}';
const TWO = { args: ['--workers', '2'] };

const rig = useRig(threeTenants());
let gateway;

beforeAll(async () => {
  gateway = await rig.serve({ shutdown_grace_ms: 2000, limits: { buffered_bytes: 400_000 } }, TWO);
});

function workersOf({ child: { pid } }) {
  return readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').split(' ').filter(Boolean).map(Number);
}

function hasEnded(pid) {
  try {
    return /\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return true;
  }
}

/** Connections go to the workers in turn, so these reach them all. */
async function statuses(path, count = 6) {
  const seen = new Set();
  for (let call = 0; call < count; call++) seen.add((await gateway.get(path)).status);
  return [...seen];
}

function replacePolicy(content) {
  rig.site.write('next.yaml', content);
  renameSync(rig.site.path('next.yaml'), rig.site.path('policy.yaml'));
}
const policyOf = (tools) => ({ version: 1, classes: ['stream-state', 'cost'], tools });

test('metrics are summed, but what describes the service is not', async () => {
  expect(workersOf(gateway)).toHaveLength(2);
  expect(await statuses('/rows', 10)).toEqual([200]);
  await gateway.settled();
  const metrics = await gateway.metrics();
  expect(Object.fromEntries(metrics)).toMatchObject({
    [ANSWERED]: 10,
    'rowfence_request_duration_seconds_bucket{le="+Inf",tool="rows"}': 10,
    rowfence_inspected_bytes_total: 20,
    rowfence_ready: 1,
    rowfence_store_rows: 3,
  });
  expect([...metrics].filter(([series]) => series.includes('_info{h')).map(([, value]) => value)).toEqual([1, 1]);
});

test('log lines stay whole, and each worker writes its own sound chain', async () => {
  const headers = await rig.bearer('s'.repeat(11_000));
  const name = 'a\u2028b\u2029ü';
  const body = rpc('tools/call', { name });
  await Promise.all(Array.from({ length: 60 }, () => gateway.send('POST', '/mcp', { as: null, headers, body })));
  await until(
    () => gateway.log.filter(({ tool, subject }) => tool === name && subject.length === 11_000).length === 60,
  );
  expect(JSON.parse(await rig.site.ok('ledger', 'verify', '--json')).heads).toHaveLength(2);
});

test('the buffer budget is divided among them', async () => {
  rig.answers('{}'.padEnd(200_001));
  expect(await statuses('/rows', 2)).toEqual([503]);
  rig.answers({});
});

test('a changed policy, SIGHUP and a new binding reach every worker', async () => {
  const reloads = (count) => until(() => gateway.said('policy reloaded').length === count);
  replacePolicy(policyOf({ rows: TOOLS.rows }));
  await reloads(2);
  expect(await statuses('/cost')).toEqual([403]);
  gateway.child.kill('SIGHUP');
  await reloads(4);
  await rig.site.enroll('acme', 'delta');
  await statuses('/rows');
  expect(new Set(rig.upstream.received.slice(-6).map(({ headers }) => headers['x-stream-slice']))).toEqual(
    new Set(['["delta"]']),
  );
});

test("a worker's problem fails readiness, and is given once", async () => {
  const store = rig.site.path('.rowfence/bindings.jsonl');
  renameSync(store, `${store}.away`);
  expect(await gateway.ready()).toEqual([503, expect.stringMatching(/^store: .*\n$/)]);
  renameSync(`${store}.away`, store);
  await until(async () => (await gateway.ready())[0] === 200);
});

test('a worker that dies is replaced, under the first settings and once the policy is good, and no total falls', async () => {
  await gateway.settled();
  const answered = await gateway.metric(ANSWERED);
  rig.site.writeSettings({});
  replacePolicy('tools: [');
  process.kill(workersOf(gateway)[0], 'SIGKILL');
  await until(() => gateway.said('starting another worker').length >= 2);
  const [died, refused] = gateway.said('starting another worker');
  expect([died.problem, refused.problem]).toEqual(['it ended with SIGKILL', expect.stringContaining('policy.yaml:1')]);
  expect([await statuses('/rows'), await gateway.ready()]).toEqual([
    [200],
    [200, expect.stringMatching(/^ready, but degraded\npolicy: .*\n$/)],
  ]);

  replacePolicy(policyOf(TOOLS));
  expect((await until(() => gateway.said('worker started')[0])).url).toBe(gateway.url);
  expect(await statuses('/rows')).toEqual([200]);
  await gateway.settled();
  expect(await gateway.metric(ANSWERED)).toBe(answered + 12);
  expect(await gateway.metric('rowfence_request_duration_seconds_count{tool="rows"}')).toBeGreaterThan(answered + 12);
  await until(
    async () => [...(await gateway.metrics()).keys()].filter((name) => name.includes('policy_info')).length === 1,
  );
});

test('a worker that is stuck holds up neither the admin port nor the exit', async () => {
  const answered = await gateway.metric(ANSWERED);
  const workers = workersOf(gateway);
  const [first, second] = workers;
  process.kill(first, 'SIGSTOP');
  expect(await Promise.all([gateway.ready(), gateway.metric(ANSWERED)])).toEqual([[200, 'ready\n'], answered]);
  process.kill(second, 'SIGSTOP');
  const readiness = await Promise.all([gateway.ready(), gateway.metric('rowfence_ready')]);
  expect(readiness).toEqual([[503, 'workers: none is answering\n'], 0]);
  expect(await gateway.stop()).toBe(0);
  await until(() => workers.every(hasEnded));
});

test('a store that is rolled back is refused by an idle worker too, and no worker starts on it', async () => {
  replacePolicy(policyOf(TOOLS));
  gateway = await rig.serve({}, TWO);
  const store = rig.site.path('.rowfence/bindings.jsonl');
  // Nothing here may ask a worker about the new row. On a busy machine, a second can be too short for it to look.
  const whole = await until(async () => {
    const before = readFileSync(store);
    await rig.site.enroll('other', `gamma${before.length}`);
    const after = readFileSync(store);
    await sleep(1000);
    writeFileSync(store, before);
    if (!(await statuses('/rows')).includes(200)) return after;
    writeFileSync(store, after);
  });

  process.kill(workersOf(gateway)[0], 'SIGKILL');
  const { msg, problem } = await until(
    () => gateway.said('starting another worker')[1] ?? gateway.said('worker started')[0],
  );
  expect([msg, problem]).toEqual(['starting another worker', expect.stringContaining('rolled back')]);
  expect(await statuses('/rows')).toEqual([403]);
  writeFileSync(store, whole);
  await until(() => gateway.said('worker started')[0]);
  expect(await statuses('/rows')).toEqual([200]);
});

test('workers end with a primary that is killed, and cannot start on an address that is taken', async () => {
  const killed = await rig.serve({}, TWO);
  const workers = workersOf(killed);
  rig.site.writeSettings({ listen: new URL(killed.url).host });
  const { status, stderr } = await rig.site.run('serve', ...TWO.args);
  expect([status, stderr]).toEqual([2, expect.stringMatching(/^rowfence: Cannot listen: .*EADDRINUSE.*"listen"\.\n$/)]);
  await killed.stop('SIGKILL');
  await until(() => workers.every(hasEnded));
});

test('a count that is no count is refused', async () => {
  const { status, stderr } = await rig.site.run('serve', '--workers', '0');
  expect([status, stderr]).toEqual([2, expect.stringContaining('from 1 to 256')]);
});
