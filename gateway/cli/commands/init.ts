import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { dirname, relative } from 'node:path';
import type { Command } from 'commander';
import { createMissingKeys } from '../../config/keys.ts';
import { loadSettings } from '../../config/settings-file.ts';
import { STARTER_POLICY, STARTER_SETTINGS } from '../../config/starter-files.ts';
import { createStore } from '../../store/bindings/open-store.ts';
import { createLedger } from '../../store/ledger/open-ledger.ts';
import { configOption, withExample } from '../options.ts';

/** Adds `init`. */
export function register(program: Command): void {
  const command = program
    .command('init')
    .description('create whatever is missing: starter files, the state folder, keys; never overwrites')
    .addOption(configOption())
    .action(init);
  withExample(command, 'rowfence init');
}

async function init({ config }: { config: string }): Promise<void> {
  const created = createFile(config, STARTER_SETTINGS);
  const settings = loadSettings(config);
  created.push(
    ...settings.servers.flatMap(({ policy }) => createFile(policy, STARTER_POLICY)),
    ...(await createMissingKeys(settings)),
    ...(await createStore(settings)),
    ...(await createLedger(settings)),
  );
  for (const each of created) console.log(`created ${existsSync(each) ? relative('.', each) : each}`);
  if (created.length === 0) console.log('Nothing is missing.');
}

function createFile(path: string, text: string): string[] {
  if (existsSync(path)) return [];
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text, { flag: 'wx' });
  return [path];
}
