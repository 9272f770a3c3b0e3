import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { startFleet } from '../../fixtures/fleet/server.ts';
import { ADVICE } from '../../gateway/core/denial.ts';
import { ROOT, Site } from '../support/site.ts';
import { read, scratchFolder } from './checkout.ts';
import { expectFence } from './fence.ts';
import { lacks, run } from './programs.ts';

const alerts = parse(read('deploy/prometheus/alerts.yaml')).groups.flatMap(({ rules }) => rules);
const { panels, templating } = JSON.parse(read('deploy/grafana/dashboard.json'));
const targets = panels.flatMap((panel) => panel.targets);
const scratch = scratchFolder();

/** What Prometheus adds to a scrape, and what a gateway adds only if it has several servers. */
const SCRAPE_LABELS = ['job', 'instance', 'server'];

function captured(text, pattern) {
  return [...text.matchAll(pattern)].flatMap(([, found]) => found.split(/, */));
}

/** The names of each metric's labels, in the text of a scrape. */
function labelsByMetric(scrape) {
  const metrics = new Map([['up', []]]);
  for (const [, name, labels = ''] of scrape.matchAll(/^(\w+)(\{.*\})? /gm)) {
    metrics.set(name, captured(labels, /(\w+)="/g));
  }
  return metrics;
}

describe.skipIf(lacks('promtool'))('promtool', () => {
  test('passes the rule tests, which make every alert fire', async () => {
    const file = 'deploy/prometheus/alerts.test.yaml';
    expect(await run(['promtool', 'test', 'rules', file], { cwd: ROOT })).toContain('SUCCESS');
    const firing = parse(read(file)).tests.flatMap((found) => found.alert_rule_test.filter((at) => at.exp_alerts));
    expect(new Set(firing.map(({ alertname }) => alertname))).toEqual(new Set(alerts.map(({ alert }) => alert)));
  });

  test('parses every query of the dashboard', async () => {
    const rules = targets.map(({ expr }, index) => ({
      record: `panel_${index}`,
      expr: expr.replaceAll('$__rate_interval', '1m'),
    }));
    const file = join(scratch, 'dashboard.yaml');
    writeFileSync(file, stringify({ groups: [{ name: 'dashboard', rules }] }));
    expect(await run(['promtool', 'check', 'rules', file])).toContain(`${targets.length} rules found`);
  });
});

test.each([1, 2])(
  'every metric and label of the alerts and the dashboard is served, by %i workers',
  async (workers) => {
    const fleet = await startFleet();
    const site = await Site.create({ settings: { upstream: { url: fleet.url } }, policy: read('policies/fleet.yaml') });
    onTestFinished(() => Promise.all([site.close(), fleet.close()]));
    const [token] = await Promise.all([site.mint('acme'), site.enroll('acme', 'alpha')]);
    const gateway = await site.serve({ args: ['--workers', String(workers)] });
    await expectFence(gateway, token, fleet);
    const scrape = await (await fetch(`${gateway.admin}/metrics`)).text();
    await gateway.stop();
    const served = labelsByMetric(scrape);

    const uses = [
      ...alerts.map(({ expr, annotations }) => `${expr} ${annotations.summary}`),
      ...targets.map(({ expr, legendFormat = '' }) => `${expr} ${legendFormat}`),
      templating.list.at(-1).query,
    ];
    for (const use of uses) {
      const metrics = captured(use, /\b(up(?=\{)|(?:rowfence|process|nodejs)_\w+)/g);
      expect(metrics, use).not.toEqual([]);
      expect(
        metrics.filter((name) => !served.has(name)),
        use,
      ).toEqual([]);
      const known = [...SCRAPE_LABELS, ...metrics.flatMap((name) => served.get(name))];
      const labels = [/(?:by|on) \(([^)]+)\)/g, /(\w+)=~?"/g, /\$labels\.(\w+)/g, /\{\{(\w+)\}\}/g];
      expect(known, use).toEqual(expect.arrayContaining(labels.flatMap((pattern) => captured(use, pattern))));
      expect(Object.keys(ADVICE)).toEqual(expect.arrayContaining(captured(use, /cause="([^"]+)"/g)));
    }
    expect(scrape).toMatch(/^rowfence_boundary_violations_total\{tool="fleet_show",shadow="false"\} 1$/m);
    expect(scrape).toMatch(/^rowfence_policy_reloads_total\{result="failed"\} 0$/m);
  },
);
