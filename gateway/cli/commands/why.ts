import type { Command } from 'commander';
import { loadSettings } from '../../config/settings-file.ts';
import { adviceFor, UNKNOWN_REF_REASONS } from '../../store/ledger/describe.ts';
import { refIn } from '../../store/ledger/ledger.ts';
import { withLedgerStore } from '../../store/ledger/open-ledger.ts';
import { ACTOR_NOTE, type DenialRow } from '../../store/ledger/row.ts';
import { configOption, jsonOption, withExample } from '../options.ts';
import { printJson, printTable } from '../output.ts';

export function register(program: Command): void {
  const command = program
    .command('why')
    .description('print the ledger row behind a denial, and what to do about it')
    .argument('<ref...>', "the ref, or the denial's whole body")
    .addOption(configOption())
    .addOption(jsonOption())
    .action(why);
  withExample(command, 'rowfence why 3f9c2a7be1d04c55a86e0b7d914f62c8');
}

async function why(words: string[], options: { config: string; json?: boolean }): Promise<void> {
  const settings = loadSettings(options.config);
  const ref = refIn(words.join(' '));
  if (ref === undefined) return unknown('Unknown ref: a ref is 32 hexadecimal digits. Copy all of it from the denial.');
  const row = await withLedgerStore(settings, (store) => store.find(ref));
  if (!row) {
    return unknown([`Unknown ref: the ledger has no row for ${ref}. Perhaps:`, ...UNKNOWN_REF_REASONS].join('\n- '));
  }
  const advice = adviceFor(row.cause);
  if (options.json) return printJson({ ...row, advice });
  printTable(facts(row));
  console.log(`\n${advice}`);
}

function unknown(message: string): void {
  console.error(message);
  process.exitCode = 1;
}

function facts(row: DenialRow): string[][] {
  const all: [string, string | null | undefined][] = [
    ['ref', row.ref],
    ['at', row.at],
    ['cause', row.cause],
    ...Object.entries(row.detail).map(([name, value]): [string, string] => [`  ${name}`, value]),
    ['shadow', row.shadow && 'the answer was released all the same'],
    ['server', row.server],
    ['tool', row.tool],
    ['tenant', row.tenant ?? '(no valid token)'],
    ['issuer', row.issuer],
    ['subject', row.subject],
    ['actor', row.actor && `${row.actor} (${ACTOR_NOTE})`],
    ['trace', row.trace_id],
    ['cost', String(row.cost)],
    ['stored', `segment ${row.segment}, row ${row.seq}`],
  ];
  return all.flatMap(([name, value]) => (typeof value === 'string' ? [[name, value]] : []));
}
