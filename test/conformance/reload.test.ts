import { execFileSync } from 'node:child_process';
import { appendFileSync, mkdirSync, renameSync, rmSync, symlinkSync } from 'node:fs';
import { beforeAll, expect, test } from 'vitest';
import { event, startEvents } from '../support/messages.ts';
import { useRig } from '../support/rig.ts';
import { TOOLS, threeTenants } from '../support/tenants.ts';
import { sendJson } from '../support/upstream.ts';
import { until } from '../support/waiting.ts';

const RELOADED = 'policy reloaded';
const REFUSED = 'policy not reloaded: the last good one stays in force';

const policyOf = (tools) => ({ version: 1, classes: ['stream-state', 'cost'], tools });
const onlyRoute = (path, more = {}) => policyOf({ only: { classes: ['cost'], routes: [`GET ${path}`], ...more } });

const rig = useRig(threeTenants());
let gateway;

beforeAll(async () => {
  gateway = await rig.serve();
});

const statusOf = async (path) => (await gateway.get(path)).status;

/** Makes a change, and gives the event that it must lead to. */
async function after(change, message = RELOADED) {
  const seen = gateway.said(message).length;
  change();
  return until(() => gateway.said(message)[seen]);
}

function replace(content) {
  rig.site.write('next.yaml', content);
  renameSync(rig.site.path('next.yaml'), rig.site.path('policy.yaml'));
}

test('SIGHUP reads the file again, though it has not changed', async () => {
  const { hash } = await after(() => gateway.child.kill('SIGHUP'));
  expect(await gateway.metric(`rowfence_policy_info{hash="${hash}"}`)).toBe(1);
  expect(await gateway.metric('rowfence_policy_reloads_total{result="ok"}')).toBe(1);
});

test('a file that is written in place takes effect, also at the same size', async () => {
  for (const path of ['/one', '/two']) {
    const { hash } = await after(() => rig.site.write('policy.yaml', onlyRoute(path)));
    const series = [...(await gateway.metrics()).keys()];
    expect(series.filter((name) => name.startsWith('rowfence_policy_info'))).toEqual([
      `rowfence_policy_info{hash="${hash}"}`,
    ]);
    expect(series).toContain('rowfence_boundary_violations_total{tool="only",shadow="false"}');
  }
  expect([await statusOf('/rows'), await statusOf('/one'), await statusOf('/two')]).toEqual([403, 403, 200]);
});

test.each([
  ['not YAML', () => replace('tools: ['), /policy\.yaml:1/],
  ['not a policy', () => replace(onlyRoute('/x', { clases: [] })), /policy\.yaml:\d+.*"classes"/],
  ['empty', () => replace(''), /policy\.yaml/],
  ['gone', () => rmSync(rig.site.path('policy.yaml')), /policy\.yaml/],
])('a file that is %s leaves the last good policy in force, and says so', async (_, change, problem) => {
  const failed = 'rowfence_policy_reloads_total{result="failed"}';
  const before = await gateway.metric(failed);
  expect((await after(change, REFUSED)).problem).toMatch(problem);
  expect([await statusOf('/two'), (await gateway.ready())[0], await gateway.metric(failed)]).toEqual([
    200,
    200,
    before + 1,
  ]);
});

test.runIf(process.platform === 'linux')('a file that could not be opened just then is read once it can', async () => {
  const prlimit = (...args) => execFileSync('prlimit', ['--pid', String(gateway.child.pid), ...args]).toString();
  const usual = prlimit('--nofile', '--output=SOFT', '--noheadings').trim();
  prlimit('--nofile=3:');
  expect((await after(() => replace(onlyRoute('/late')), REFUSED)).problem).toContain('EMFILE');
  await after(() => prlimit(`--nofile=${usual}:`));
  expect([await statusOf('/two'), await statusOf('/late')]).toEqual([403, 200]);
  rmSync(rig.site.path('policy.yaml'));
});

test('a ConfigMap is followed through its swap of a symlink', async () => {
  const { site } = rig;
  const swapTo = (version) => {
    mkdirSync(site.path(version));
    site.write(`${version}/policy.yaml`, onlyRoute(`/${version}`));
    symlinkSync(version, site.path('..data_tmp'));
    renameSync(site.path('..data_tmp'), site.path('..data'));
  };
  swapTo('v1');
  await after(() => symlinkSync('..data/policy.yaml', site.path('policy.yaml')));
  expect(await statusOf('/v1')).toBe(200);
  await after(() => swapTo('v2'));
  expect([await statusOf('/v1'), await statusOf('/v2')]).toEqual([403, 200]);
});

test('a file that is still being written is not read', async () => {
  // Should this process be held up for as long as the gateway waits, the attempt proves nothing.
  const reloads = await until(async () => {
    const seen = gateway.said(RELOADED).length;
    let longestGap = 0;
    let last = performance.now();
    replace(onlyRoute('/growing'));
    for (const end = last + 700; last < end; last = performance.now()) {
      await new Promise((resolve) => setTimeout(resolve, 10));
      appendFileSync(rig.site.path('policy.yaml'), '#\n');
      longestGap = Math.max(longestGap, performance.now() - last);
    }
    const during = gateway.said(RELOADED).slice(seen);
    await after(() => replace(onlyRoute('/grown')));
    return longestGap < 150 && during;
  });
  expect(reloads).toEqual([]);
});

test('one policy judges a request throughout', async () => {
  await after(() => replace(policyOf({ rows: { ...TOOLS.rows, watch: ['project'] }, cost: TOOLS.cost })));
  const start = async (path) => {
    const held = rig.hold();
    const calling = gateway.get(path);
    return { calling, response: await held };
  };
  const [watched, stream, unwatched] = [await start('/rows'), await start('/rows'), await start('/cost')];
  startEvents(stream.response).write(event({ project: 'alpha' }));

  await after(() => replace(policyOf({ cost: { ...TOOLS.cost, watch: ['project'] } })));
  for (const { response } of [watched, unwatched]) sendJson(response, { project: 'beta' });
  stream.response.end(event({ still: 'declared' }) + event({ project: 'beta' }));
  expect(await gateway.cause(await watched.calling)).toBe('boundary-violation');
  expect((await unwatched.calling).text).toBe('{"project":"beta"}');
  expect((await stream.calling).text).toMatch(/alpha.*declared"\}\n\nevent: error/s);

  rig.answers({ project: 'beta' });
  expect(await gateway.cause(await gateway.get('/cost'))).toBe('boundary-violation');
  expect(await gateway.cause(await gateway.get('/rows'))).toBe('undeclared');
});
