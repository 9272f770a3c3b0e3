import { expect, onTestFinished, test } from 'vitest';
import { joinProblems, readinessPage } from '../../gateway/serve/readiness.ts';
import { isReady, readiness } from '../support/denials.ts';
import { startIssuer } from '../support/issuer.ts';
import { useRig } from '../support/rig.ts';
import { TOOLS, threeTenants } from '../support/tenants.ts';
import { until } from '../support/waiting.ts';

const rig = useRig(threeTenants());

async function degradedParts(gateway) {
  const metrics = [...(await gateway.metrics())];
  return metrics.flatMap(([series, value]) => (value && /^rowfence_degraded\{part="(\w+)"/.exec(series)?.[1]) || []);
}

test.each(['1', '2'])("with --workers %s, one issuer's outage leaves the others' callers served", async (workers) => {
  const away = await startIssuer();
  onTestFinished(() => away.close());
  away.down = true;
  const gateway = await rig.serve({ issuers: [rig.issuer.entry, away.entry] }, { args: ['--workers', workers] });
  onTestFinished(() => gateway.stop());
  const page = new RegExp(`^200 ready, but degraded\nkeys: no keys for the issuer ${away.url}: [^\n]*503[^\n]*$`);
  await expect.poll(() => readiness(gateway), { timeout: 20_000 }).toMatch(page);
  expect([await gateway.metric('rowfence_ready'), await degradedParts(gateway)]).toEqual([1, ['keys']]);
  expect((await gateway.get('/rows')).status).toBe(200);
  expect((await gateway.get('/rows', { token: await away.token() })).status).toBe(503);
  expect(gateway.said('degraded')).not.toEqual([]);
  expect(await rig.site.run('check')).toMatchObject({ status: 2, stderr: expect.stringContaining(away.url) });

  away.down = false;
  await until(() => isReady(gateway));
  expect(await degradedParts(gateway)).toEqual([]);
});

test('one of several servers without a policy is named, and so is one that keeps an old policy', async () => {
  const server = (path, policy) => ({ path, policy, upstream: { url: rig.upstream.url } });
  rig.site.write('files.yaml', 'version: 1\nclases: []\ntols: {}\n');
  rig.site.writeSettings({
    resource: 'https://tools.example.com',
    policy: undefined,
    upstream: undefined,
    servers: [server('/billing', 'policy.yaml'), server('/files', 'files.yaml')],
  });
  const gateway = await rig.site.serve();
  expect(await readiness(gateway)).toMatch(/^200 ready, but degraded\npolicy: \/files has no policy.*files\.yaml:2.*$/);
  expect(await degradedParts(gateway)).toEqual(['policy']);
  expect((await rig.site.run('check')).status).toBe(2);

  rig.site.write('files.yaml', { version: 1, classes: ['stream-state', 'cost'], tools: TOOLS });
  await until(() => isReady(gateway));
  rig.site.write('files.yaml', 'version: [');
  await until(async () => /^200 .*\npolicy: \/files keeps its last good policy/.test(await readiness(gateway)));
});

test('what only degrades one worker and stops another fails readiness, and comes first', () => {
  const policy = { part: 'policy', message: 'old', degraded: true };
  const keys = [true, false, true].map((degraded) => ({ part: 'keys', message: 'none', degraded }));
  expect(readinessPage(joinProblems([policy, ...keys, policy]))).toEqual([503, 'keys: none\npolicy: old\n']);
});
