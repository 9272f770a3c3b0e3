import { renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Command } from 'commander';
import { loadSettings } from '../../config/settings-file.ts';
import { headAfter } from '../../store/bindings/chain.ts';
import { readRows, rowsInForce } from '../../store/bindings/read-rows.ts';
import type { Row } from '../../store/bindings/row.ts';
import { configOption, withExample } from '../options.ts';
import { printable } from '../output.ts';
import { explained } from './flags.ts';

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
    .addOption(configOption())
    .action(explained(exportBindings));
  withExample(command, 'rowfence identity export');
}

async function exportBindings({ config }: { config: string }): Promise<void> {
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
  console.log(`Wrote ${path}`);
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
