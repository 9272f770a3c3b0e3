import type { Command } from 'commander';
import { InputError } from '../../config/input-error.ts';
import { loadSettings } from '../../config/settings-file.ts';
import { StoreDamage } from '../../store/bindings/chain.ts';
import { type Verified, verifyStore } from '../../store/bindings/read-rows.ts';
import { configOption, jsonOption, withExample } from '../options.ts';
import { printable, printJson } from '../output.ts';
import { REPAIR_ADVICE } from './flags.ts';

interface Flags {
  readonly config: string;
  readonly head?: string;
  readonly json?: true;
}

export function registerVerify(identity: Command): void {
  const command = identity
    .command('verify')
    .description("check the store's chain and signatures, and print its head")
    .option('--head <hash>', 'a head printed earlier, which the store must still hold')
    .addOption(jsonOption())
    .addOption(configOption())
    .action(verify);
  withExample(command, 'rowfence identity verify --head "$(cat last-head.txt)"');
}

async function verify({ config, head, json }: Flags): Promise<void> {
  const required = head?.trim().toLowerCase();
  if (required !== undefined && !/^[0-9a-f]{64}$/.test(required)) {
    throw new InputError('--head: not a hash. Give the 64 hexadecimal digits that "rowfence identity verify" printed.');
  }
  try {
    report(await verifyStore(loadSettings(config), required), json);
  } catch (error) {
    if (!(error instanceof StoreDamage)) throw error;
    if (json) printJson({ ok: false, problem: error.message });
    else console.error(`${printable(error.message)} ${REPAIR_ADVICE}`);
    process.exitCode = 1;
  }
}

function report({ head, vouched, unfinished }: Verified, json: boolean | undefined): void {
  if (json) {
    printJson({ ok: true, rows: head.rows, head: head.hash, vouched, unfinished });
    return;
  }
  console.log(head.rows === 0 ? 'The store is empty.' : `Rows verified: ${head.rows}\nHead: ${head.hash}`);
  if (vouched > 0) console.log(`Rows of retired keys, which a later signature vouches for: ${vouched}`);
  if (unfinished) {
    console.log(
      'The store ends in an unfinished write, which counts for nothing and which the next writer drops. ' +
        'If an editor took the line end off the last row, put it back first.',
    );
  }
}
