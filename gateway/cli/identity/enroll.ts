import type { Command } from 'commander';
import { InputError } from '../../config/input-error.ts';
import { loadSettings } from '../../config/settings-file.ts';
import {
  type Enrolment,
  holdersMeant,
  requireFuture,
  requireText,
  toChange,
  writeRows,
} from '../../store/bindings/enrolment.ts';
import { isInForce, latestRows } from '../../store/bindings/read-rows.ts';
import { type Change, type Holder, holderKey, type Row, revocation } from '../../store/bindings/row.ts';
import { configOption, repeated, withExample } from '../options.ts';
import { printable } from '../output.ts';
import {
  actorOption,
  describeChange,
  describeHolder,
  explained,
  issuerOption,
  kindOption,
  subjectOption,
} from './flags.ts';

interface Flags extends Omit<Enrolment, 'streams' | 'redirect_uri'> {
  readonly config: string;
  readonly actor: string;
  readonly stream?: string[];
  readonly redirectUri?: string;
}

export function registerEnroll(identity: Command): void {
  const command = identity
    .command('enroll')
    .description('grant streams to a subject, in place of those it had')
    .addOption(kindOption().default('binding'))
    .addOption(subjectOption().makeOptionMandatory())
    .addOption(actorOption())
    .option('--stream <name[=capability]>', "required; repeat it, or give '*' alone; read, write or admin", repeated)
    .addOption(issuerOption())
    .option('--tenant <label>', "the label of the subject's ledger rows (default: the subject)")
    .option('--expires <when>', 'a date, a time with its zone, or a duration such as 30d')
    .option('--redirect-uri <uri>', "the client's redirect URI, for the record")
    .addOption(configOption())
    .allowExcessArguments()
    .action(explained(enroll));
  withExample(
    command,
    'rowfence identity enroll --subject acme --actor dana --stream alpha --stream acmeCo/=write',
    'rowfence identity enroll --kind role-grant --subject acmeCo/ --actor dana --stream charlieCo/=read',
  );
}

async function enroll(flags: Flags, { args: [stray] }: Command): Promise<void> {
  if (stray !== undefined) {
    throw new InputError(
      `Stray argument "${printable(stray)}". The shell turns an unquoted * into file names: write --stream '*'. ` +
        'For several streams, repeat --stream.',
    );
  }
  const settings = loadSettings(flags.config);
  const now = Date.now();
  const asked = { ...flags, streams: flags.stream ?? [], redirect_uri: flags.redirectUri };
  const change = toChange(asked, settings.issuers, now);
  requireFuture(change, now);
  await writeRows(settings, requireText('actor', flags.actor), () => [change]);
  console.log(`Enrolled ${describeChange(change)}`);
}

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
