import { type Command, Option } from 'commander';
import { InputError } from '../../config/input-error.ts';
import { StoreDamage } from '../../store/bindings/chain.ts';
import { FieldError } from '../../store/bindings/enrolment.ts';
import { type Change, type Holder, KINDS, type Row } from '../../store/bindings/row.ts';
import { printable } from '../output.ts';

export const REPAIR_ADVICE = 'Restore the store from a backup or from version control.';

export function kindOption(): Option {
  return new Option('--kind <kind>', 'the kind of row').choices(KINDS);
}

export function actorOption(): Option {
  return new Option('--actor <name>', 'who makes this change').makeOptionMandatory().argParser(once('--actor'));
}

export function subjectOption(): Option {
  const description = "the value of the issuer's subject_claim; for a role grant, a branch";
  return new Option('--subject <subject>', description).argParser(once('--subject'));
}

export function issuerOption(): Option {
  const description = 'the issuer of the subject; "local" for trial tokens';
  return new Option('--issuer <url>', description).argParser(once('--issuer'));
}

/** Wraps a command's action, so that a refused value is named by its flag and damage comes with advice. */
export function explained<A extends unknown[]>(action: (...args: A) => Promise<void>): (...args: A) => Promise<void> {
  return (...args) =>
    action(...args).catch((error: unknown) => {
      if (error instanceof StoreDamage) throw new InputError(`${printable(error.message)} ${REPAIR_ADVICE}`);
      if (!(error instanceof FieldError)) throw error;
      const flag = error.field === 'streams' ? 'stream' : error.field.replace('_', '-');
      throw new InputError(`--${flag}: ${printable(error.message)}`);
    });
}

/** Otherwise the last would win, and `revoke --subject a --subject b` would quietly leave `a` bound. */
function once(flag: string): (value: string, earlier: string | undefined) => string {
  return (value, earlier) => {
    if (earlier !== undefined) throw new InputError(`${flag} is given twice. Run the command once for each.`);
    return value;
  };
}

/** For a command that takes `--stream` and allows excess arguments only so that this can explain them. */
export function refuseStray({ args: [stray] }: Command): void {
  if (stray === undefined) return;
  throw new InputError(
    `Stray argument "${printable(stray)}". The shell turns an unquoted * into file names: write --stream '*'. ` +
      'For several streams, repeat --stream.',
  );
}

export function notInForce(holder: Holder): string {
  return `No ${describeHolder(holder)} is in force, so nothing was written. See "rowfence identity list".`;
}

/** A row as `--json` prints it. */
export function shownRow({ v, more, prev, sig, ...shown }: Row): object {
  return shown;
}

export function describeHolder({ kind, issuer, subject }: Holder): string {
  return printable(issuer === undefined ? `${kind} ${subject}` : `${kind} ${subject} (${issuer})`);
}

/** One line that says what a change leaves its holder with. */
export function describeChange(change: Change): string {
  if (change.action === 'revoke') return describeHolder(change);
  const until = change.expires === undefined ? '' : ` until ${change.expires}`;
  return `${describeHolder(change)}: ${describeStreams(change)}${until}`;
}

export function describeStreams({ streams }: Change): string {
  return streams.join(', ') || 'no streams';
}
