import { type Command, InvalidArgumentError } from 'commander';
import { InputError, suggestion } from '../../config/input-error.ts';
import { loadPolicy } from '../../config/policy-file.ts';
import { loadServer } from '../../config/settings-file.ts';
import { branchesOver, isName } from '../../core/access/names.ts';
import type { Policy, Rule } from '../../core/policy/policy.ts';
import { readArguments } from '../../tools/probe/arguments.ts';
import { probe } from '../../tools/probe/probe.ts';
import { reportRows, summaryLines } from '../../tools/probe/report.ts';
import { configOption, jsonOption, repeated, serverOption, withExample } from '../options.ts';
import { printable, printJson, printTable } from '../output.ts';

const LONGEST_TIMEOUT_S = 3600;

interface Flags {
  readonly config: string;
  readonly server?: string;
  readonly stream: string[];
  readonly tool?: string[];
  readonly arguments?: string;
  readonly timeout: number;
  readonly cross?: boolean;
  readonly json?: boolean;
}

export function register(program: Command): void {
  const command = program
    .command('probe')
    .description('call the read tools as each stream, and report those that the upstream fails to narrow')
    .requiredOption('--stream <name>', 'a stream or branch that has data; give two or more', repeated)
    .option('--tool <name>', 'only this tool (repeatable)', repeated)
    .option('--arguments <file>', 'YAML that maps tools to their arguments; "{stream}" stands for the caller\'s stream')
    .option('--cross', "also try the read tools with ids from one stream's answers as the others")
    .option('--timeout <seconds>', 'how long to wait for each answer', seconds, 30)
    .addOption(configOption())
    .addOption(serverOption())
    .addOption(jsonOption())
    .action(run);
  withExample(command, 'rowfence probe --stream alpha --stream beta --cross --arguments probe.yaml');
}

async function run(flags: Flags): Promise<void> {
  checkStreams(flags.stream);
  const settings = loadServer(flags);
  const policy = loadPolicy(settings.policy);
  const report = await probe({
    settings: { ...settings, limits: { ...settings.limits, upstreamTimeoutMs: Math.ceil(flags.timeout * 1000) } },
    policy,
    streams: flags.stream,
    tools: chosenTools(policy, flags.tool),
    given: flags.arguments === undefined ? new Map() : readArguments(flags.arguments, policy),
    cross: flags.cross === true,
    onProgress: (line) => console.error(printable(line)),
  });
  if (flags.json) {
    printJson(report);
  } else {
    printTable(reportRows(report));
    console.log(['', ...summaryLines(report)].map(printable).join('\n'));
  }
  if (report.results.some(({ verdict }) => verdict === 'leaks')) process.exitCode = 1;
  if (report.results.every(({ verdict }) => verdict === 'not-called')) {
    throw new InputError('no read tool could be called, so the probe shows nothing. The report says why.');
  }
}

function checkStreams(streams: readonly string[]): void {
  if (streams.length < 2) throw new InputError('give --stream at least twice: a leak is one stream seeing another.');
  for (const [index, stream] of streams.entries()) {
    const quoted = printable(JSON.stringify(stream));
    if (!isName(stream))
      throw new InputError(`--stream ${quoted} is not a stream or a branch. Name one tenant's rows.`);
    const wider = streams.find((other, at) => at !== index && [stream, ...branchesOver(stream)].includes(other));
    if (wider) throw new InputError(`--stream "${wider}" covers ${quoted}. Give streams of different tenants.`);
  }
}

function chosenTools({ tools }: Policy, names: readonly string[] = [...tools.keys()]): Rule[] {
  return [...new Set(names)].map((name) => {
    const rule = tools.get(name);
    if (rule) return rule;
    throw new InputError(printable(`the policy has no tool "${name}": ${suggestion(name, [...tools.keys()])}`));
  });
}

function seconds(text: string): number {
  if (Number(text) > 0 && Number(text) <= LONGEST_TIMEOUT_S) return Number(text);
  throw new InvalidArgumentError(`Give a number of seconds above 0, up to ${LONGEST_TIMEOUT_S}.`);
}
