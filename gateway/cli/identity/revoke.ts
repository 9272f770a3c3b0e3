import type { Command } from 'commander';
import { InputError } from '../../config/input-error.ts';
import { loadSettings } from '../../config/settings-file.ts';
import { holdersMeant, requireText } from '../../store/bindings/enrolment.ts';
import { isInForce, latestRows } from '../../store/bindings/read-rows.ts';
import { type Change, type Holder, holderKey, type Row, revocation } from '../../store/bindings/row.ts';
import { writeRows } from '../../store/bindings/write-rows.ts';
import { configOption, withExample } from '../options.ts';
import { describeChange, describeHolder } from './describe.ts';
import { actorOption, explained, issuerOption, kindOption, subjectOption } from './flags.ts';

interface Flags extends Holder {
  readonly config: string;
  readonly actor: string;
  readonly keepBinding?: true;
}

export function registerRevoke(identity: Command): void {
  const command = identity
    .command('revoke')
    .description("take away a subject's binding or role grant")
    .addOption(subjectOption().makeOptionMandatory())
    .addOption(actorOption())
    .addOption(kindOption().default('binding'))
    .addOption(issuerOption())
    .option('--keep-binding', 'leave the subject bound to no streams, so that its lists are empty, not denied')
    .addOption(configOption())
    .action(explained(revoke));
  withExample(command, 'rowfence identity revoke --subject acme --actor dana');
}

async function revoke(flags: Flags): Promise<void> {
  if (flags.keepBinding && flags.kind !== 'binding') {
    throw new InputError('--keep-binding is for bindings. Leave it out to revoke a role grant.');
  }
  const settings = loadSettings(flags.config);
  const holders = holdersMeant(flags, settings.issuers);
  const [change] = await writeRows(settings, requireText('actor', flags.actor), (rows) => {
    const latest = latestRows(rows);
    const row = holders.map((holder) => latest.get(holderKey(holder))).find((one) => one && isInForce(one, Date.now()));
    if (!row) return [];
    return [flags.keepBinding ? clearing(row) : revocation(row)];
  });
  if (change) {
    console.log(`${flags.keepBinding ? 'Kept' : 'Revoked'} ${describeChange(change)}`);
  } else {
    console.error(`No ${describeHolder(flags)} is in force, so nothing was written. See "rowfence identity list".`);
    process.exitCode = 1;
  }
}

function clearing(row: Row): Change {
  return { ...row, action: 'clear', streams: [] };
}
