import type { Command } from 'commander';
import { loadProvision } from '../../config/provision-file.ts';
import { loadSettings } from '../../config/settings-file.ts';
import { Logs } from '../../serve/logs.ts';
import { shutDown } from '../../serve/service.ts';
import { ProvisionServer } from '../../tools/provision/server.ts';
import { explained } from '../identity/flags.ts';
import { configOption, withExample } from '../options.ts';

/** Adds `provision`. */
export function register(program: Command): void {
  const command = program
    .command('provision')
    .description('run the HTTP API that enrolls and revokes subjects; it holds the signing key')
    .addOption(configOption())
    .action(explained(provision));
  withExample(command, 'SIGNUP_KEY="$(cat signup.key)" rowfence provision');
}

async function provision({ config }: { config: string }): Promise<void> {
  const logs = new Logs();
  // Registered for good, so that a second signal cannot cut the shutdown short.
  const stopAsked = new Promise((resolve) => process.on('SIGTERM', resolve).on('SIGINT', resolve));
  const settings = loadSettings(config);
  const server = await ProvisionServer.open(settings, loadProvision(settings), logs);
  await server.listen();

  await stopAsked;
  logs.report('shutting down', { grace_ms: settings.shutdownGraceMs });
  await shutDown(server, logs, settings.shutdownGraceMs);
}
