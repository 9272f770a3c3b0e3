import { type Command, InvalidArgumentError, Option } from 'commander';
import { loadSettings } from '../../config/settings-file.ts';
import { ADVICE } from '../../core/denial.ts';
import { isDuration, parseExpiry } from '../../store/bindings/row.ts';
import { describeRow, describeVerdict } from '../../store/ledger/describe.ts';
import { withLedgerStore } from '../../store/ledger/open-ledger.ts';
import { ALWAYS_KEPT_MS, pruneLedger } from '../../store/ledger/prune.ts';
import { LedgerReader } from '../../store/ledger/reader.ts';
import type { Row } from '../../store/ledger/row.ts';
import type { Filter } from '../../store/ledger/store.ts';
import { verifyLedger } from '../../store/ledger/verify.ts';
import { configOption, jsonOption, repeated, withExample } from '../options.ts';
import { printable, printJson, printTable } from '../output.ts';

const MOST_ROWS = 100_000;
const WHEN = 'an age (30m, 12h, 90d), a day in UTC (2026-03-01) or a time with its zone (2026-03-01T09:30:00Z)';

interface Common {
  readonly config: string;
  readonly json?: boolean;
}

export function register(program: Command): void {
  const ledger = program.command('ledger').description('search, verify and prune the record of denials');
  withExample(ledger, 'rowfence ledger list --since 1h', 'rowfence ledger verify');
  const subcommand = (name: string, description: string, example: string) =>
    withExample(ledger.command(name), `rowfence ledger ${name} ${example}`.trim())
      .description(description)
      .addOption(configOption())
      .addOption(jsonOption());

  subcommand('list', 'print rows, newest first', '--tenant acme --cause boundary-violation --since 24h')
    .option('--tenant <label>', 'only this tenant')
    .option('--tool <name>', 'only this tool')
    .option('--server <path>', 'only this one of the "servers" in the settings, such as /billing')
    .addOption(new Option('--cause <cause>', 'only this cause').choices(Object.keys(ADVICE)))
    .addOption(new Option('--kind <kind>', 'only this kind of row').choices(['denial', 'summary', 'outage', 'prune']))
    .option('--since <when>', `from ${WHEN}`, pastTime)
    .option('--until <when>', 'up to, and not including, such a time', pastTime)
    .option('--limit <rows>', 'at most this many', rowLimit, 50)
    .action(list);

  subcommand('verify', 'check every chain; exit 1 if one is broken', '')
    .option('--head <hash>', 'require a row that an earlier "verify --json" gave under "heads" (repeatable)', repeated)
    .action(verify);

  subcommand('prune', 'drop whole old segments, and record that in the ledger', '--before 90d')
    .requiredOption('--before <when>', `drop the segments whose every row is older than ${WHEN}`, pastTime)
    .option('--dry-run', 'only say what would be dropped')
    .action(prune);
}

async function list({ config, json, limit, ...filter }: Common & Filter & { limit: number }): Promise<void> {
  const settings = loadSettings(config);
  const { rows, next } = await withLedgerStore(settings, (store) => new LedgerReader(store).page(filter, limit));
  // A server that was taken out of the settings still has its rows, so an unknown path is no error.
  if (
    filter.server !== undefined &&
    rows.length === 0 &&
    !settings.servers.some(({ path }) => path === filter.server)
  ) {
    const paths = settings.servers.flatMap(({ path }) => path ?? []).join(', ');
    console.error(`${settings.file} has no server at that path.${paths && ` It has ${paths}.`}`);
  }
  if (json) printJson(rows);
  else if (rows.length === 0) console.log('No rows match.');
  else printTable([['AT', 'REF', 'CAUSE', 'TENANT', 'TOOL', 'DETAIL'], ...rows.map(cells)]);
  if (next) console.error(`These are the newest ${limit}. For older rows, raise --limit or give --until.`);
}

function cells(row: Row): string[] {
  const facts =
    row.kind === 'denial' ? [row.ref, row.cause, row.tenant, row.tool] : [null, `(${row.kind})`, null, null];
  return [row.at, ...facts.map((fact) => fact ?? '-'), describeRow(row)];
}

async function verify({ config, json, head = [] }: Common & { head?: string[] }): Promise<void> {
  const required = head.map((hash) => hash.trim().toLowerCase());
  const verdict = await withLedgerStore(loadSettings(config), (store) => verifyLedger(store, required));
  const ok = verdict.breaks.length === 0;
  if (json) printJson({ ok, ...verdict });
  else console.log(describeVerdict(verdict).map(printable).join('\n'));
  if (!ok) process.exitCode = 1;
}

async function prune({ config, json, before, dryRun = false }: Common & { before: number; dryRun?: boolean }) {
  const pruned = await pruneLedger(loadSettings(config), before, dryRun);
  if (Date.parse(pruned.before) < before) {
    console.error(`The last ${ALWAYS_KEPT_MS / 3_600_000} hours are kept: a gateway may still write those segments.`);
  }
  if (json) return printJson({ ...pruned, dry_run: dryRun });
  for (const segment of pruned.segments) console.log(printable(segment));
  console.log(`${dryRun ? 'Would drop' : 'Dropped'} ${pruned.segments.length} segment(s) older than ${pruned.before}.`);
}

/** Written like an expiry, except that a duration counts back from now. */
function pastTime(text: string): number {
  const read = parseExpiry(text, 0);
  if (read === undefined) throw new InvalidArgumentError(`Give ${WHEN}.`);
  return isDuration(text) ? Math.max(0, Date.now() - Date.parse(read)) : Date.parse(read);
}

function rowLimit(text: string): number {
  const limit = Number(text);
  if (Number.isInteger(limit) && limit >= 1 && limit <= MOST_ROWS) return limit;
  throw new InvalidArgumentError(`Give a whole number from 1 to ${MOST_ROWS}.`);
}
