import { Histogram, Registry } from 'prom-client';
import { expect, test } from 'vitest';
import { metricsPage } from '../../gateway/serve/metrics-page.ts';
import { combine } from '../../gateway/serve/snapshots.ts';

function snapshotOf(tools) {
  const registry = new Registry();
  const histogram = new Histogram({ name: 'seconds', help: 'Time.', labelNames: ['tool'], registers: [registry] });
  for (let n = 0; n < tools; n++) histogram.observe({ tool: `t${n}` }, n / 100);
  return registry.getMetricsAsJSON();
}

test('a page that is written in steps is the page that is written at once, over several workers', async () => {
  const snapshots = await Promise.all([100, 3, 70].map(snapshotOf));
  const linesOf = (text) => text.split('\n').sort();
  expect(linesOf(await metricsPage(snapshots))).toEqual(linesOf(await combine(snapshots).metrics()));
});
