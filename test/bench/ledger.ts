// Usage: npm run build && npx tsx test/bench/ledger.ts [files|postgresql] [ROWS]
import assert from 'node:assert/strict';
import { loadSettings } from '../../gateway/config/settings-file.ts';
import { Chain } from '../../gateway/ledger/chain.ts';
import { createLedger, openLedger, openSink } from '../../gateway/ledger/open-ledger.ts';
import { openLedgerReader } from '../../gateway/ledger/reader.ts';
import { newRef } from '../../gateway/ledger/ref.ts';
import { denialFields } from '../../gateway/ledger/row.ts';
import { Postgres, sql } from '../support/postgres.ts';
import { Site } from '../support/site.ts';

const [kind = 'files', size = '1000000'] = process.argv.slice(2);
const ROWS = Number(size);
const GROUP = 1000;
const DAY = 86_400_000;
const CAUSES = ['missing-class', 'unbound', 'argument-outside-slice', 'not-found', 'boundary-violation'];

function entry(number) {
  const tenant = `tenant-${number % 199}`;
  return {
    ref: newRef(),
    cause: CAUSES[number % CAUSES.length],
    tool: `tool_${number % 12}`,
    detail: { key: 'stream', path: `/rows/${number % 50}/stream`, slug: `acmeCo/prod/api-${number % 997}` },
    caller: { tenant, issuer: 'https://login.example.com/', subject: tenant, actor: 'agent' },
    shadow: false,
  };
}

/** Prints the median time of some work, and its ratio to a baseline. */
async function measure(name, runs, work, baseline = undefined) {
  const times = [];
  for (let run = 0; run < runs; run++) {
    const start = performance.now();
    await work();
    times.push(performance.now() - start);
  }
  const median = times.sort((a, b) => a - b)[runs >> 1];
  const ratio = baseline ? `  ${(median / baseline).toFixed(1)}x` : '';
  console.log(`${name.padEnd(52)}${median.toFixed(1).padStart(10)} ms${ratio}`);
  return median;
}

/** Spreads the rows over the last day, and gives the oldest ref, which a search of files reaches last. */
async function fill(settings) {
  const sink = await openSink(settings);
  const chain = new Chain(sink);
  const start = Date.now() - DAY;
  let oldest;
  for (let done = 0; done < ROWS; done += GROUP) {
    const group = Array.from({ length: GROUP }, (_, index) => entry(done + index));
    oldest ??= group[0].ref;
    await chain.append(group.map(denialFields), start + Math.floor((done / ROWS) * DAY));
  }
  await sink.close();
  return oldest;
}

async function measureReader(settings) {
  const reader = await openLedgerReader(settings);
  const counts = async () => {
    const buckets = await reader.counts({}, DAY / 96);
    assert(buckets.reduce((sum, { count }) => sum + count, 0) >= ROWS);
  };
  await measure('reader: first counts of all rows', 1, counts);
  await measure('reader: counts of all rows', 5, counts);
  await measure('reader: a filtered page', 5, () => reader.page({ tenant: 'tenant-7', tool: 'tool_3' }, 50));
  await measure('reader: tenants and tools', 5, () => reader.names());
  const { cursor } = await reader.newer({}, 50);
  await measure('reader: newer rows', 5, () => reader.newer({}, 50, cursor));
  console.log(`heap with the reader open: ${Math.round(process.memoryUsage().heapUsed / 2 ** 20)} MiB`);
  await reader.close();
}

async function measureAppends(settings) {
  const ledger = await openLedger(settings, (message) => assert.fail(message));
  const appendAtOnce = (count) => Promise.all(Array.from({ length: count }, (_, index) => ledger.append(entry(index))));
  const one = await measure('append, one row', 501, () => appendAtOnce(1));
  await measure('append, 100 rows at once', 51, () => appendAtOnce(100), one);
  await ledger.close();
}

const cluster = kind === 'postgresql' ? await Postgres.create() : undefined;
const url = await cluster?.createDatabase();
const site = new Site({ settings: url ? { store: { url } } : {} });
try {
  const settings = loadSettings(site.path('rowfence.yaml'));
  await createLedger(settings);
  const whyUnknown = async () => assert.equal((await site.run('why', newRef())).status, 1);
  console.log(`${ROWS} rows in ${kind}`);
  const empty = await measure('why, on an empty ledger', 7, whyUnknown);
  const oldest = await fill(settings);
  // Autovacuum would have done this on a table that grew over a day.
  if (url) await sql(url, 'VACUUM ANALYZE rowfence.ledger');
  await measure('why, the oldest ref', 7, () => site.ok('why', oldest), empty);
  await measure('why, an unknown ref', 7, whyUnknown, empty);
  await measure('ledger list', 3, () => site.ok('ledger', 'list'), empty);
  await measure('ledger list, a filter that matches nothing', 1, () => site.ok('ledger', 'list', '--tool', 'x'), empty);
  await measure('ledger verify', 1, () => site.ok('ledger', 'verify'), empty);
  await measureReader(settings);
  await measureAppends(settings);
} finally {
  await site.close();
  await cluster?.close();
}
