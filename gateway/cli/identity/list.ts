import type { Command } from 'commander';
import { loadSettings } from '../../config/settings-file.ts';
import { historyOf, readRows, rowsInForce } from '../../store/bindings/read-rows.ts';
import type { Holder, Row } from '../../store/bindings/row.ts';
import { canonicalSubject } from '../../store/bindings/subject.ts';
import { configOption, jsonOption, withExample } from '../options.ts';
import { printJson, printTable } from '../output.ts';
import { describeStreams } from './describe.ts';
import { explained, issuerOption, kindOption, subjectOption } from './flags.ts';

interface Flags extends Partial<Holder> {
  readonly config: string;
  readonly json?: true;
}

const HEADINGS = ['KIND', 'ISSUER', 'SUBJECT', 'TENANT', 'EXPIRES', 'STREAMS'];

/** Registers `list` and `history`, which differ only in the rows that they show. */
export function registerLists(identity: Command): void {
  const filtered = (name: string) =>
    identity
      .command(name)
      .addOption(subjectOption())
      .addOption(kindOption())
      .addOption(issuerOption())
      .addOption(jsonOption())
      .addOption(configOption());
  withExample(
    filtered('list').description('show the bindings and role grants in force').action(explained(list)),
    'rowfence identity list --kind role-grant',
  );
  withExample(
    filtered('history').description('show every row, oldest first, and who wrote it').action(explained(history)),
    'rowfence identity history --subject acme',
  );
}

async function list(flags: Flags): Promise<void> {
  const rows = rowsInForce(await matchingRows(flags));
  if (flags.json) printJson(rows.map(toJson));
  else printTable([HEADINGS, ...rows.map(cells)]);
  if (flags.subject !== undefined && rows.length === 0) process.exitCode = 1;
}

async function history(flags: Flags): Promise<void> {
  const rows = await matchingRows(flags);
  const withOrigin = (row: Row) => [String(row.seq), row.at, row.actor, row.action, ...cells(row)];
  if (flags.json) printJson(rows.map(toJson));
  else printTable([['ROW', 'AT', 'ACTOR', 'ACTION', ...HEADINGS], ...rows.map(withOrigin)]);
  if (flags.subject !== undefined && rows.length === 0) process.exitCode = 1;
}

async function matchingRows(flags: Flags): Promise<Row[]> {
  const rows = await readRows(loadSettings(flags.config));
  const literal = historyOf(rows, flags);
  if (literal.length > 0 || flags.subject === undefined) return literal;
  return historyOf(rows, { ...flags, subject: canonicalSubject(flags.subject) });
}

function cells(row: Row): string[] {
  const streams = row.action === 'revoke' ? '-' : describeStreams(row);
  return [row.kind, row.issuer ?? '-', row.subject, row.tenant ?? '-', row.expires ?? '-', streams];
}

function toJson({ v, more, prev, sig, ...shown }: Row): object {
  return shown;
}
