import { setImmediate } from 'node:timers/promises';
import { AggregatorRegistry } from 'prom-client';
import { combine, type Snapshot } from './snapshots.ts';

const SERIES_A_STEP = 256;

interface Metric {
  readonly name: string;
  readonly values: readonly { readonly labels?: { readonly tool?: string } }[];
}

/** The text of `/metrics`. Each tool in use has a score of series, so these are summed and written a few at a time. */
export async function metricsPage(snapshots: Snapshot[]): Promise<string> {
  const all = snapshots.flat() as Metric[];
  const long = new Set(all.filter(({ values }) => values.length > SERIES_A_STEP).map(({ name }) => name));
  let page = await combine([all.filter(({ name }) => !long.has(name))]).metrics();
  for (const name of long) {
    await setImmediate();
    let isFirst = true;
    for (const part of partsOf(all.filter((metric) => metric.name === name))) {
      const text = await AggregatorRegistry.aggregate([[part]]).metrics();
      page += isFirst ? `\n${text}` : text.replace(/^(?:#.*\n)+/, '');
      isFirst = false;
      await setImmediate();
    }
  }
  return page;
}

/** One metric from every process, in parts that keep each tool's series together. */
function* partsOf(metrics: readonly Metric[]): Iterable<object> {
  const byTool = new Map<string | undefined, Metric['values'][number][]>();
  for (const { values } of metrics) {
    for (const value of values)
      if (!byTool.get(value.labels?.tool)?.push(value)) byTool.set(value.labels?.tool, [value]);
  }
  let values: Metric['values'] = [];
  for (const series of byTool.values()) {
    values = values.concat(series);
    if (values.length < SERIES_A_STEP) continue;
    yield { ...metrics[0], values };
    values = [];
  }
  if (values.length > 0) yield { ...metrics[0], values };
}
