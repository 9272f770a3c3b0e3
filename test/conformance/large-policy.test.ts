import { renameSync } from 'node:fs';
import { beforeAll, expect, test } from 'vitest';
import { useRig } from '../support/rig.ts';
import { threeTenants } from '../support/tenants.ts';
import { until } from '../support/waiting.ts';

const TOOLS = 600;
const rig = useRig(threeTenants());
let gateway;

beforeAll(async () => {
  gateway = await rig.serve();
});

function replace(prefix, count = TOOLS, more = {}, top = {}) {
  const tools = Array.from({ length: count }, (_, n) => [
    `t${n}`,
    { classes: ['cost'], routes: [`GET /${prefix}/${n}`], ...more },
  ]);
  rig.site.write('next.yaml', {
    version: 1,
    classes: ['stream-state', 'cost'],
    tools: Object.fromEntries(tools),
    ...top,
  });
  renameSync(rig.site.path('next.yaml'), rig.site.path('policy.yaml'));
  gateway.child.kill('SIGHUP');
}

const statusOf = async (path) => (await gateway.get(path)).status;
const inForce = (path) => until(async () => (await statusOf(path)) === 200);

test('calls are served under the old policy while a large one loads', async () => {
  replace('one');
  expect(await statusOf('/rows')).toBe(200);
  await inForce(`/one/${TOOLS - 1}`);
  expect(await statusOf('/rows')).toBe(403);
});

test.each([
  ['is no policy', { clases: [] }, {}, /policy\.yaml:\d+.*"classes"/],
  ['does not fit the upstream', {}, { isolated: true }, /"isolated: true"/],
])('a large file that %s leaves the last good policy in force, and says why', async (_, rule, top, problem) => {
  const refusals = () => gateway.said('policy not reloaded: the last good one stays in force');
  const before = refusals().length;
  replace('bad', TOOLS, rule, top);
  expect((await until(() => refusals()[before])).problem).toMatch(problem);
  expect(await statusOf('/one/0')).toBe(200);
});

test('a load that a later one overtakes is dropped', async () => {
  const before = gateway.said('policy reloaded').length;
  replace('slow');
  await statusOf('/one/0');
  replace('quick', 1);
  await inForce('/quick/0');
  replace('last');
  await inForce('/last/0');
  await until(() => gateway.said('policy reloaded').length >= before + 2);
  expect(gateway.said('policy reloaded')).toHaveLength(before + 2);
});

test('the metrics of many tools name each series once', async () => {
  for (let n = 0; n < 40; n++) await gateway.get(`/last/${n}`);
  await gateway.settled();
  const lines = (await (await fetch(`${gateway.admin}/metrics`)).text()).split('\n').filter(Boolean);
  expect(new Set(lines.map((line) => line.replace(/ \S+$/, ''))).size).toBe(lines.length);
  const count = (start) => lines.filter((line) => line.startsWith(start)).length;
  expect(count('rowfence_boundary_violations_total{tool="t')).toBe(TOOLS);
  expect(count('# TYPE rowfence_request_duration_seconds histogram')).toBe(1);
  expect(lines).toContain('rowfence_request_duration_seconds_count{tool="t39"} 1');
});
