import type { Command } from 'commander';
import { InputError } from '../../config/input-error.ts';
import { loadSettings } from '../../config/settings-file.ts';
import { importBindings } from '../../store/bindings/import-bindings.ts';
import { describeVerdict } from '../../store/ledger/describe.ts';
import { createLedger, importLedger, withLedgerStore } from '../../store/ledger/open-ledger.ts';
import { verifyLedger } from '../../store/ledger/verify.ts';
import { configOption, jsonOption, withExample } from '../options.ts';
import { printable, printJson } from '../output.ts';

export function register(program: Command): void {
  const store = program.command('store').description('move bindings and the ledger into PostgreSQL');
  const command = store
    .command('import')
    .description('copy the files under "state" into the database at "store.url", with their history, and verify it')
    .addOption(configOption())
    .addOption(jsonOption())
    .action(importStore);
  for (const each of [store, command]) withExample(each, 'rowfence store import');
}

async function importStore({ config, json }: { config: string; json?: boolean }): Promise<void> {
  const settings = loadSettings(config);
  const url = settings.store?.url;
  if (url === undefined) throw new InputError(`${settings.file} names no database to import into. Set "store.url".`);

  await withLedgerStore({ ...settings, store: undefined }, async (files) => {
    const source = await verifyLedger(files);
    if (source.breaks.length > 0) {
      const refusal = "Nothing was imported. To import the bindings alone, move the ledger's files elsewhere.";
      console.error([...describeVerdict(source), refusal].map(printable).join('\n'));
      process.exitCode = 1;
      return;
    }
    const bindings = await importBindings(settings);
    await createLedger(settings);
    const { added, verdict } = await importLedger(files, url);
    const ok = verdict.breaks.length === 0;
    if (!ok) process.exitCode = 1;
    if (json) return printJson({ ok, bindings, ledger: { added, ...verdict } });
    const lines = [
      `Copied ${bindings.added} binding row(s) and ${added} ledger row(s). The files are unchanged. In the database:`,
      `The bindings are intact: ${bindings.rows} row(s), head ${bindings.head || '(none)'}.`,
      ...describeVerdict(verdict),
    ];
    console.log(lines.map(printable).join('\n'));
  });
}
