import cluster from 'node:cluster';
import { type Command, InvalidArgumentError } from 'commander';
import { InputError } from '../../config/input-error.ts';
import type { Settings } from '../../config/settings.ts';
import { loadSettings } from '../../config/settings-file.ts';
import { listen } from '../../proxy/http/listener.ts';
import { startProblem } from '../../proxy/transport/command/startable.ts';
import { fileProblems } from '../../proxy/transport/unready.ts';
import { createAdminServer } from '../../serve/admin-server.ts';
import { Gateway } from '../../serve/gateway.ts';
import { Logs } from '../../serve/logs.ts';
import { problemText, type Service, shutDown } from '../../serve/service.ts';
import { runWorker } from '../../serve/worker.ts';
import { Workers } from '../../serve/workers.ts';
import { configOption, withExample } from '../options.ts';

const MAX_WORKERS = 256;

/** Adds `serve`. */
export function register(program: Command): void {
  const command = program
    .command('serve')
    .description('run the gateway: one JSON line a request on stdout, its own events on stderr')
    .option('--workers <count>', 'how many processes take requests', workerCount, 1)
    .addOption(configOption())
    .action(serve);
  withExample(command, 'rowfence serve', 'rowfence serve --config /etc/rowfence/rowfence.yaml --workers 4');
}

async function serve({ config, workers }: { config: string; workers: number }): Promise<void> {
  const logs = new Logs();
  // Registered for good, so that a second signal cannot cut the shutdown short.
  const stopAsked = new Promise((resolve) => process.on('SIGTERM', resolve).on('SIGINT', resolve));
  if (cluster.isWorker && workers > 1) return runWorker(logs, stopAsked);

  const settings = loadSettings(config);
  if (workers > 1 && settings.servers.some(({ upstream }) => 'command' in upstream)) {
    throw new InputError(
      '--workers above 1 cannot go with "upstream.command": only the worker that started a process can reach it. Leave out --workers.',
    );
  }
  let service: Service | undefined;
  process.on('SIGHUP', () => service?.reload());
  service = workers > 1 ? new Workers(workers, settings, logs) : await Gateway.open(settings, logs);
  const url = await service.listen();
  const admin = settings.admin && `http://${await listen(createAdminServer(service), settings.admin, 'admin')}`;
  logs.report('listening', { url, admin });
  warnOfSmallBudget(settings, workers, logs);
  for (const { path: server, upstream } of settings.servers) {
    const problem = 'command' in upstream && startProblem(upstream);
    if (problem) logs.report('a command cannot start', { server, problem });
    for (const problem of fileProblems(upstream))
      logs.report("an upstream's files are not in place", { server, problem });
  }
  for (const problem of await service.problems()) {
    logs.report(problem.degraded ? 'degraded' : 'not ready', { problem: problemText(problem) });
  }

  await stopAsked;
  logs.report('shutting down', { grace_ms: settings.shutdownGraceMs });
  await shutDown(service, logs, settings.shutdownGraceMs);
}

/** A body that the budget cannot hold gets a 503 however often it is tried. */
function warnOfSmallBudget({ limits }: Settings, workers: number, logs: Logs): void {
  const largest = Math.floor(limits.bufferedBytes / workers / 2);
  if (largest >= Math.max(limits.requestBytes, limits.responseBytes)) return;
  logs.report('the largest bodies cannot be held', {
    problem: `Only bodies of up to ${largest} bytes are sure to fit. Raise limits.buffered_bytes, or lower the limits on bodies.`,
  });
}

function workerCount(text: string): number {
  if (/^[1-9]\d*$/.test(text) && Number(text) <= MAX_WORKERS) return Number(text);
  throw new InvalidArgumentError(`Give a whole number from 1 to ${MAX_WORKERS}.`);
}
