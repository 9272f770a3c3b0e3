import type { Command } from 'commander';
import { loadSettings } from '../../config/settings-file.ts';
import { type Step, WantedGrants } from '../../store/bindings/apply.ts';
import { requireText } from '../../store/bindings/enrolment.ts';
import { Holdings } from '../../store/bindings/holdings.ts';
import { readRows } from '../../store/bindings/read-rows.ts';
import { writeRows } from '../../store/bindings/writer.ts';
import { configOption, jsonOption, withExample } from '../options.ts';
import { printJson } from '../output.ts';
import { actorOption, describeChange, explained } from './flags.ts';
import { printWarnings, sliceWarnings } from './warnings.ts';

interface Flags {
  readonly config: string;
  readonly actor: string;
  readonly dryRun?: true;
  readonly prune?: true;
  readonly json?: true;
}

export function registerApply(identity: Command): void {
  const command = identity
    .command('apply')
    .description('append the rows that make the store match a file, all of them or none')
    .argument('<file>', 'a YAML list whose keys are the flags of enroll: - { subject: acme, streams: [alpha] }')
    .addOption(actorOption())
    .option('--dry-run', 'show what would change, and write nothing')
    .option('--prune', 'revoke the bindings and role grants that the file leaves out')
    .addOption(jsonOption())
    .addOption(configOption())
    .action(explained(apply));
  withExample(command, 'rowfence identity apply tenants.yaml --actor dana --prune --dry-run');
}

async function apply(file: string, { config, actor, dryRun, prune, json }: Flags): Promise<void> {
  requireText('actor', actor);
  const settings = loadSettings(config);
  const wanted = new WantedGrants(file, settings.issuers, Date.now());
  let steps: Step[] = [];
  const decide = (held: Holdings) => {
    steps = wanted.plan(held, Date.now(), prune === true);
    return steps.map(({ change }) => change);
  };
  const held = dryRun ? new Holdings().add(await readRows(settings)) : (await writeRows(settings, actor, decide)).held;
  if (dryRun) decide(held);
  const revocations = steps.filter(({ effect }) => effect === 'revoke').map(({ change }) => change);
  const warnings = sliceWarnings(settings, held, [...wanted.changes, ...revocations]);

  if (json) {
    const changes = steps.map(({ effect, change: { action, ...about } }) => ({ effect, ...about }));
    printJson({ written: dryRun ? 0 : steps.length, changes, warnings });
    return;
  }
  if (steps.length === 0) {
    console.log('The store already matches the file. Nothing was written.');
  } else {
    console.log(steps.map(({ effect, change }) => `${effect.padEnd(6)} ${describeChange(change)}`).join('\n'));
    console.log(dryRun ? `Dry run. Rows that would be written: ${steps.length}` : `Rows written: ${steps.length}`);
  }
  printWarnings(warnings);
}
