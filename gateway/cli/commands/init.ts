import { existsSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, relative, resolve } from 'node:path';
import { type Command, InvalidArgumentError, Option } from 'commander';
import { InputError } from '../../config/input-error.ts';
import { createMissingKeys } from '../../config/keys.ts';
import { loadServer, loadSettings } from '../../config/settings-file.ts';
import { STARTER_POLICY, starterSettings } from '../../config/starter-files.ts';
import { createStore } from '../../store/bindings/open-store.ts';
import { createCounts } from '../../store/counts/open-counts.ts';
import { createLedger } from '../../store/ledger/open-ledger.ts';
import { configOption, stream, withExample } from '../options.ts';
import { printable } from '../output.ts';

interface Flags {
  readonly config: string;
  readonly command?: true;
  readonly env?: Readonly<Record<string, string>>;
  readonly url?: string;
  readonly stream?: string;
}

/** Adds `init`. */
export function register(program: Command): void {
  const command = program
    .command('init')
    .description('create whatever is missing: starter files, the state folder, keys; never overwrites')
    .argument('[program...]', 'with --command, after "--": the program and its arguments')
    .option('--command', "guard an MCP server that speaks stdio; {name} stands for the caller's stream")
    .option('--env <NAME=VALUE>', 'with --command: a variable for the program (repeatable)', variable)
    .addOption(new Option('--url <url>', 'guard the server at this URL').conflicts(['command', 'env']))
    .option('--stream <name>', 'ask for the tools as a holder of this stream', stream)
    .addOption(configOption())
    .action(init);
  withExample(
    command,
    'rowfence init',
    'rowfence init --command -- mcp-server-filesystem "data/{name}"',
    'rowfence init --url http://127.0.0.1:3000/mcp',
  );
}

async function init(words: string[], flags: Flags): Promise<void> {
  const { config } = flags;
  const upstream = upstreamOf(words, flags);
  const { created, next } = upstream
    ? await createBoth(upstream, flags)
    : { created: createFile(config, starterSettings()), next: [] };
  const settings = loadSettings(config);
  created.push(
    ...settings.servers.flatMap(({ policy }) => createFile(policy, STARTER_POLICY)),
    ...(await createMissingKeys(settings)),
    ...(await createStore(settings)),
    ...(await createLedger(settings)),
    ...(await createCounts(settings)),
  );
  for (const each of created) console.log(`created ${existsSync(each) ? relative('.', each) : each}`);
  if (created.length === 0) console.log('Nothing is missing.');
  for (const line of next) console.log(printable(line));
}

/** The `upstream` key that the flags ask for, if they name a server. */
function upstreamOf(command: string[], { config, url, env, ...flags }: Flags): object | undefined {
  if (Boolean(flags.command) !== command.length > 0 || (env && !flags.command)) {
    throw new InputError('Write it as: rowfence init [--env NAME=VALUE] --command -- PROGRAM ARGS...');
  }
  if (flags.command) return { command, env, cwd: relative(dirname(resolve(config)), '.') || undefined };
  if (url === undefined) return undefined;
  const { origin, href, pathname } = URL.canParse(url) ? new URL(url) : { origin: '', href: url, pathname: '' };
  if (/^https?:/.test(origin) && href === origin + pathname) return { url: origin };
  throw new InputError(
    '--url must be an http:// or https:// URL with no password or query, such as http://127.0.0.1:3000/mcp.',
  );
}

/** Writes the settings and a drafted policy, or neither. */
async function createBoth(upstream: object, { config, url, stream }: Flags) {
  const taken = [config, resolve(dirname(config), 'policy.yaml')].find(existsSync);
  if (taken) {
    throw new InputError(
      `${relative('.', taken)} exists, and is never overwritten. Edit it, or start in another folder.`,
    );
  }
  const created = createFile(config, starterSettings(upstream));
  try {
    const settings = loadServer({ config });
    const { firstDraft } = await import('../../tools/review/scaffold/first-draft.ts');
    const { text, next } = await firstDraft(settings, { config, url, stream });
    return { created: [...created, ...createFile(settings.policy, text)], next };
  } catch (error) {
    rmSync(config);
    throw error;
  }
}

function createFile(path: string, text: string): string[] {
  if (existsSync(path)) return [];
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text, { flag: 'wx' });
  return [path];
}

function variable(text: string, earlier: Flags['env']): Flags['env'] {
  const [, name, value = ''] = /^([A-Za-z_]\w*)=(.*)$/s.exec(text) ?? [];
  if (name === undefined) throw new InvalidArgumentError('Write it as NAME=VALUE.');
  return { ...earlier, [name]: value };
}
