import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { useRig } from '../support/rig.ts';
import { threeTenants } from '../support/tenants.ts';
import { until } from '../support/waiting.ts';

const DROPPED = 'rowfence_log_lines_dropped_total';
/** With this subject, a line is as long as a hundred ordinary ones. Together they pass the 8 MiB that may wait. */
const SUBJECT = 's'.repeat(11_000);
const REQUESTS = 500;

const rig = useRig(threeTenants());

describe.each(['1', '2'])('with --workers %s', (workers) => {
  let gateway;
  beforeAll(async () => {
    gateway = await rig.serve({}, { args: ['--workers', workers] });
  });
  afterAll(() => gateway.stop());

  async function fillTheLog() {
    const headers = await rig.bearer(SUBJECT);
    for (let sent = 0; sent < REQUESTS; sent += 50) {
      const calls = Array.from({ length: 50 }, () => gateway.get('/rows', { as: null, headers }));
      for (const { status } of await Promise.all(calls)) expect(status).toBe(403);
    }
  }

  test('a blocked stdout stops no request: whole lines are dropped, and counted', async () => {
    gateway.child.stdout.pause();
    await fillTheLog();
    await until(async () => (await gateway.metric(DROPPED)) > 0);
    expect((await gateway.ready())[0]).toBe(200);
    gateway.child.stdout.resume();
    await until(async () => gateway.log.length + (await gateway.metric(DROPPED)) === REQUESTS);
    expect(gateway.log.every(({ subject }) => subject === SUBJECT)).toBe(true);
    await gateway.get('/cost');
    await until(() => gateway.log.at(-1).path === '/cost');
  });

  test('a closed stdout and stderr stop no request, nor a clean exit', async () => {
    const before = await gateway.metric(DROPPED);
    gateway.child.stdout.destroy();
    gateway.child.stderr.destroy();
    for (let calls = 1; calls <= 3; calls++) {
      expect((await gateway.get('/rows')).status).toBe(200);
      await until(async () => (await gateway.metric(DROPPED)) === before + calls);
    }
    expect(await gateway.stop()).toBe(0);
  });
});

test.runIf(process.platform === 'linux')('a line that a full disk cut short does not spoil the next', async () => {
  const gateway = await rig.serve({}, { under: ['sh', '-c', 'exec "$@" >>access.log', 'sh'] });
  const limitFiles = (bytes) => execFileSync('prlimit', ['--pid', String(gateway.child.pid), `--fsize=${bytes}:`]);
  limitFiles(20);
  await until(async () => (await gateway.get('/rows')).status === 200 && (await gateway.metric(DROPPED)) > 0);
  await gateway.settled();
  limitFiles('unlimited');
  await gateway.get('/cost');
  expect(await gateway.stop()).toBe(0);
  const [torn, ...rest] = readFileSync(rig.site.path('access.log'), 'utf8').trimEnd().split('\n');
  expect(torn).toHaveLength(20);
  expect(rest.map((line) => JSON.parse(line).path)).toContain('/cost');
});
