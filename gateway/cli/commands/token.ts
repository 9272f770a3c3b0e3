import { type Command, InvalidArgumentError, Option } from 'commander';
import { loadServer } from '../../config/settings-file.ts';
import { mintTrialToken } from '../../identity/trial-token.ts';
import { branch, configOption, serverOption, withExample } from '../options.ts';

const SECONDS_IN = { s: 1, m: 60, h: 3600, d: 86_400 } as const;
const EXAMPLE = 'rowfence token mint --subject acme --scope "stream-state cost"';

interface MintOptions {
  readonly config: string;
  readonly server?: string;
  readonly subject: string;
  readonly scope: string;
  readonly scopePrefix?: string;
  readonly ttl: number;
  readonly actor?: string;
}

/** Adds `token mint`. */
export function register(program: Command): void {
  const token = withExample(program.command('token').description('make tokens for trials'), EXAMPLE);
  const command = token
    .command('mint')
    .description('print a short-lived token, trusted only under "local: true"')
    .requiredOption('--subject <subject>', 'whose binding applies', nonEmpty)
    .requiredOption('--scope <classes>', 'the classes it carries, separated by spaces')
    .option('--scope-prefix <branch>', 'confine it to one branch, such as acmeCo/', branch)
    .addOption(
      new Option('--ttl <duration>', 'how long it lasts: 90s, 15m, 8h; at most 1d')
        .argParser(seconds)
        .default(SECONDS_IN.h, '1h'),
    )
    .option('--actor <name>', 'who acts for the subject, as the ledger shows it', nonEmpty)
    .addOption(configOption())
    .addOption(serverOption())
    .action(mint);
  withExample(command, EXAMPLE, `${EXAMPLE} --scope-prefix acmeCo/ --ttl 15m`);
}

async function mint({ subject, scope, scopePrefix, ttl, actor, ...where }: MintOptions): Promise<void> {
  const settings = loadServer(where);
  const classes = scope.match(/\S+/g) ?? [];
  console.log(await mintTrialToken(settings, { subject, classes, scopePrefix, actor, ttlSeconds: ttl }));
  if (!settings.issuers.some(({ keys }) => keys.from === 'local')) {
    console.error(`rowfence: warning: this token is refused until "issuers" in ${settings.file} has "- local: true".`);
  }
}

function nonEmpty(text: string): string {
  if (text === '') throw new InvalidArgumentError('It must not be empty.');
  return text;
}

function seconds(text: string): number {
  const [, count, unit] = /^(\d+)([smhd])?$/.exec(text.toLowerCase()) ?? [];
  const total = Number(count) * SECONDS_IN[(unit ?? 's') as keyof typeof SECONDS_IN];
  if (total >= 1 && total <= SECONDS_IN.d) return total;
  throw new InvalidArgumentError('Give a time from 1s to 1d, such as 90s, 15m or 8h.');
}
