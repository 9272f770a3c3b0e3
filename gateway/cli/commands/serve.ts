import cluster from 'node:cluster';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Command, InvalidArgumentError } from 'commander';
import { createAdminServer } from '../../admin/admin-server.ts';
import type { Settings } from '../../config/settings.ts';
import { loadSettings } from '../../config/settings-file.ts';
import { listen } from '../../http/listener.ts';
import { Gateway, type Service } from '../../serve/gateway.ts';
import { Logs } from '../../serve/logs.ts';
import { answerPrimary, Workers } from '../../serve/workers.ts';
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
  const settings = loadSettings(config);
  const logs = new Logs();
  // Registered for good, so that a second signal cannot cut the shutdown short.
  const stopAsked = new Promise((resolve) => process.on('SIGTERM', resolve).on('SIGINT', resolve));
  let service: Service | undefined;
  process.on('SIGHUP', () => service?.reload());

  if (cluster.isWorker) {
    const limits = { ...settings.limits, bufferedBytes: Math.floor(settings.limits.bufferedBytes / workers) };
    service = await answerPrimary(Gateway.open({ ...settings, limits }, logs));
  } else {
    service = workers > 1 ? new Workers(workers, logs) : await Gateway.open(settings, logs);
    await start(service, settings, logs);
  }

  await stopAsked;
  if (cluster.isPrimary) logs.report('shutting down', { grace_ms: settings.shutdownGraceMs });
  await Promise.race([service.close(), sleep(settings.shutdownGraceMs)]);
  await logs.close();
  process.exit(0);
}

async function start(service: Service, settings: Settings, logs: Logs): Promise<void> {
  const url = await service.listen();
  const admin = settings.admin && `http://${await listen(createAdminServer(service), settings.admin, 'admin')}`;
  logs.report('listening', { url, admin });
  for (const problem of await service.problems()) logs.report('not ready', { problem });
}

function workerCount(text: string): number {
  if (/^[1-9]\d*$/.test(text) && Number(text) <= MAX_WORKERS) return Number(text);
  throw new InvalidArgumentError(`Give a whole number from 1 to ${MAX_WORKERS}.`);
}
