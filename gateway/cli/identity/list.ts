import { renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Command } from 'commander';
import { loadSettings } from '../../config/settings-file.ts';
import { headAfter } from '../../store/bindings/chain.ts';
import { historyOf, readRows, rowsInForce } from '../../store/bindings/read-rows.ts';
import type { Holder, Row } from '../../store/bindings/row.ts';
import { canonicalSubject } from '../../store/bindings/subject.ts';
import { configOption, jsonOption, withExample } from '../options.ts';
import { printable, printJson, printTable } from '../output.ts';
import { describeStreams, explained, issuerOption, kindOption, shownRow, subjectOption } from './flags.ts';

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
  if (flags.json) printJson(rows.map(shownRow));
  else printTable([HEADINGS, ...rows.map(cells)]);
  if (flags.subject !== undefined && rows.length === 0) process.exitCode = 1;
}

async function history(flags: Flags): Promise<void> {
  const rows = await matchingRows(flags);
  const withOrigin = (row: Row) => [String(row.seq), row.at, row.actor, row.action, ...cells(row)];
  if (flags.json) printJson(rows.map(shownRow));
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

type Column = readonly [heading: string, cell: (row: Row) => string];

const SUBJECT: Column = ['subject', (row) => code(row.subject)];
const STREAMS: Column = ['streams', (row) => row.streams.map(code).join(', ') || 'none'];
const RECORD: Column[] = [
  ['expires', (row) => row.expires ?? 'never'],
  ['actor', (row) => code(row.actor)],
  ['written', (row) => row.at],
];
const OF_BINDINGS: Column[] = [
  ['issuer', (row) => code(row.issuer)],
  ['tenant', (row) => code(row.tenant)],
  ['redirect URI', (row) => code(row.redirect_uri)],
];

export function registerExport(identity: Command): void {
  const command = identity
    .command('export')
    .description('regenerate BINDINGS.md in the state folder')
    .addOption(jsonOption())
    .addOption(configOption())
    .action(explained(exportBindings));
  withExample(command, 'rowfence identity export');
}

async function exportBindings({ config, json }: Flags): Promise<void> {
  const settings = loadSettings(config);
  const page = renderPage(await readRows(settings));
  const path = join(settings.state, 'BINDINGS.md');
  const draft = `${path}.${process.pid}.tmp`;
  try {
    writeFileSync(draft, page);
    renameSync(draft, path);
  } finally {
    rmSync(draft, { force: true });
  }
  if (json) printJson({ path });
  else console.log(`Wrote ${path}`);
}

function renderPage(rows: readonly Row[]): string {
  const head = headAfter(rows);
  const inForce = rowsInForce(rows);
  const bindings = inForce.filter(({ kind }) => kind === 'binding');
  const roleGrants = inForce.filter(({ kind }) => kind === 'role-grant');
  const blocks = [
    '# Bindings',
    'Written by `rowfence identity export`. Editing this page grants nothing.',
    head.rows === 0 ? 'The store is empty.' : `The store's head is row ${head.rows}, \`${head.hash}\`.`,
    renderTable([SUBJECT, STREAMS, ...OF_BINDINGS, ...RECORD], bindings),
    ...(roleGrants.length > 0 ? ['## Role grants', renderTable([SUBJECT, STREAMS, ...RECORD], roleGrants)] : []),
  ];
  return `${blocks.join('\n\n')}\n`;
}

function renderTable(columns: readonly Column[], rows: readonly Row[]): string {
  const lines = [
    columns.map(([heading]) => heading),
    columns.map(() => '---'),
    ...rows.map((row) => columns.map(([, cell]) => cell(row))),
  ];
  return lines.map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}

/** A code span, in which Markdown obeys only backticks and, within a table, the pipe and a backslash before it. */
function code(text: string | undefined): string {
  if (text === undefined) return '';
  const inert = printable(text).replaceAll('`', '\\u{60}').replaceAll('\\|', '\\u{5c}|').replaceAll('|', '\\|');
  return `\`${inert}\``;
}
