import type { Command } from 'commander';
import { InputError } from '../../config/input-error.ts';
import { loadSettings } from '../../config/settings-file.ts';
import { type Enrolment, requireFuture, requireText, toChange } from '../../store/bindings/enrolment.ts';
import { writeRows } from '../../store/bindings/write-rows.ts';
import { configOption, repeated, withExample } from '../options.ts';
import { printable } from '../output.ts';
import { describeChange } from './describe.ts';
import { actorOption, explained, issuerOption, kindOption, subjectOption } from './flags.ts';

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
