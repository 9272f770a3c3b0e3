import { AggregatorRegistry, Gauge } from 'prom-client';
import type { Arrears } from '../store/ledger/ledger.ts';
import { isReady } from './readiness.ts';
import { DEGRADABLE, type Problem } from './service.ts';

/** One process's metrics, in the form that prom-client can sum. */
export type Snapshot = object[];

/** The sum of what was only ever counted up. A gauge says nothing once its process has ended. */
export function totalsOf(snapshots: Snapshot[]): Snapshot {
  const isTotal = (metric: object) => 'type' in metric && metric.type !== 'gauge';
  const summed = AggregatorRegistry.aggregate(snapshots.map((snapshot) => snapshot.filter(isTotal)));
  return summed.getMetricsAsArray().map(({ name, help, type, aggregator, ...rest }) => {
    return { name, help, type, aggregator, values: 'values' in rest ? rest.values : [] };
  });
}

/** The primary counts these too, since the lines of its workers leave through it. */
export function droppedLines(value: number): Snapshot {
  const name = 'rowfence_log_lines_dropped_total';
  const help = 'Log lines lost because their reader was too slow, or gone.';
  return [{ name, help, type: 'counter', aggregator: 'sum', values: [{ labels: {}, value }] }];
}

/** The primary gives this too, or the series would vanish just when no worker is left to give it. */
export function readiness(ready: boolean): Snapshot {
  const help = 'Whether /readyz passes.';
  const values = [{ labels: {}, value: Number(ready) }];
  return [{ name: 'rowfence_ready', help, type: 'gauge', aggregator: 'min', values }];
}

/** How one serving process is doing. */
export function health(problems: readonly Problem[], { waiting, lost }: Arrears): Snapshot {
  const isDegraded = (part: string) => problems.some((problem) => problem.part === part && problem.degraded);
  return [
    ...readiness(isReady(problems)),
    {
      name: 'rowfence_degraded',
      help: 'Whether a part is at fault in a way that does not fail /readyz.',
      type: 'gauge',
      aggregator: 'max',
      values: DEGRADABLE.map((part) => ({ labels: { part }, value: Number(isDegraded(part)) })),
    },
    {
      name: 'rowfence_ledger_rows_waiting',
      help: 'Rows held in memory until the ledger can be written.',
      type: 'gauge',
      aggregator: 'sum',
      values: [{ labels: {}, value: waiting }],
    },
    {
      name: 'rowfence_ledger_rows_lost_total',
      help: 'Rows that are only on stderr, because too many were waiting.',
      type: 'counter',
      aggregator: 'sum',
      values: [{ labels: {}, value: lost }],
    },
  ];
}

/** What `/metrics` shows. */
export function combine(snapshots: Snapshot[]) {
  const registry = AggregatorRegistry.aggregate(snapshots);
  // prom-client leaves this one out of a sum, and alerts tell a restart by it.
  const help = 'Start time of the process since unix epoch in seconds.';
  new Gauge({ name: 'process_start_time_seconds', help, registers: [registry] }).set(
    Math.round(performance.timeOrigin / 1000),
  );
  return registry;
}
