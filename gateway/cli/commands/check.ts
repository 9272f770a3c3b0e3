import type { Command } from 'commander';
import { InputError } from '../../config/input-error.ts';
import { loadSettings } from '../../config/settings-file.ts';
import { Gateway } from '../../serve/gateway.ts';
import { Logs } from '../../serve/logs.ts';
import { problemText } from '../../serve/service.ts';
import { configOption, jsonOption, withExample } from '../options.ts';
import { printable, printJson } from '../output.ts';

/** Adds `check`. */
export function register(program: Command): void {
  const command = program
    .command('check')
    .description('load both files, the keys and the store as "serve" would, and start nothing')
    .addOption(configOption())
    .addOption(jsonOption())
    .action(check);
  withExample(command, 'rowfence check --config /etc/rowfence/rowfence.yaml');
}

async function check({ config, json }: { config: string; json?: true }): Promise<void> {
  const gateway = await Gateway.open(loadSettings(config), new Logs());
  const problems = await gateway.problems();
  await gateway.close();
  if (problems.length > 0) throw new InputError(problems.map(problemText).map(printable).join('\n'));
  const { policy, storeRows: rows } = gateway;
  if (json) printJson({ ok: true, policy: policy.hash, tools: policy.tools.size, rows });
  else console.log(`ok: policy ${policy.hash.slice(0, 12)}, tools: ${policy.tools.size}, rows in the store: ${rows}`);
}
