import type { Command } from 'commander';
import { InputError } from '../../config/input-error.ts';
import { loadSettings } from '../../config/settings-file.ts';
import type { Rulebook } from '../../core/policy/rulebook.ts';
import { startProblem } from '../../proxy/transport/command/startable.ts';
import { fileProblems } from '../../proxy/transport/unready.ts';
import { Gateway } from '../../serve/gateway.ts';
import { Logs } from '../../serve/logs.ts';
import { problemText } from '../../serve/service.ts';
import { printWarnings, storeWarnings } from '../identity/warnings.ts';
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
  const settings = loadSettings(config);
  const gateway = await Gateway.open(settings, new Logs());
  // A policy's own message follows, with its lines as they are.
  const problems = (await gateway.problems())
    .filter(({ part }) => part !== 'policy')
    .map(problemText)
    .map(printable);
  await gateway.close();
  const { servers, storeRows: rows } = gateway;
  problems.push(...servers.flatMap(({ policy }) => policy.problem?.message ?? []));
  for (const { path, upstream } of servers.map(({ settings }) => settings)) {
    const problem = 'command' in upstream && startProblem(upstream);
    if (problem) problems.push(printable(`${path ? `${path}: ` : ''}${problem}.`));
    problems.push(...fileProblems(upstream).map((each) => printable(path ? `${path}: ${each}` : each)));
  }
  if (problems.length > 0) throw new InputError(problems.join('\n'));
  const found = servers.map(({ settings: { path }, policy }) => {
    const { hash, tools } = (policy.rulebook as Rulebook).policy;
    return { path, policy: hash, tools: tools.size };
  });
  const warnings = await storeWarnings(settings);
  if (json) return printJson({ ok: true, ...(found[0]?.path ? { servers: found } : found[0]), rows, warnings });
  printWarnings(warnings);
  for (const { path, policy, tools } of found) {
    console.log(
      `ok: ${path ? `${path}: ` : ''}policy ${policy.slice(0, 12)}, tools: ${tools}, rows in the store: ${rows}`,
    );
  }
}
