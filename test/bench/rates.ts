// What rates cost a call. Run: npm run build && npx tsx test/bench/rates.ts. It needs wrk, nginx and PostgreSQL.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { parse } from 'yaml';
import { Postgres } from '../support/postgres.ts';
import { cost, cpuOf, machine } from './cpu-time.ts';
import { wrk } from './load.ts';
import { answerName, KIB, Proxies, quantile } from './proxies.ts';

const [PAIRS, ROUNDS] = [1, 9];
const answer = answerName(KIB, 'json');
/** Every limit is counted, and none is reached. */
const rate = { calls: '999999999/m', denials: '60/m', concurrent: 1000 };

const proxies = await new Proxies().prepare(1);
const postgres = await Postgres.create();
const { site } = proxies;
const settings = parse(readFileSync(site.path('rowfence.yaml'), 'utf8'));

async function start(more) {
  site.write('rowfence.yaml', { ...settings, ...more });
  await site.ok('init');
  await site.ok('identity', 'apply', 'rows.yaml', '--actor', 'bench');
  return proxies.startRowfence();
}

/** Calls for a second of the gateway's CPU time. */
async function callsPerCpu(gateway) {
  const calls = () => gateway.metric('rowfence_requests_total');
  const before = await calls();
  const { cpu } = await cost(
    () => cpuOf(gateway.pid),
    () => wrk(proxies, gateway, { answer, seconds: 1 }),
  );
  return ((await calls()) - before) / cpu;
}

async function compare(name, store, pairs, measure) {
  const ratios = [];
  for (let pair = 0; pair < pairs; pair++) {
    const gateways = [await start({ store, rate }), await start({ store })];
    for (const gateway of gateways) await wrk(proxies, gateway, { answer, seconds: 20 });
    await Promise.all(gateways.map((gateway) => wrk(proxies, gateway, { answer, seconds: 6 })));
    for (let round = 0; round < ROUNDS; round++) {
      const [limited, free] = await measure(gateways);
      ratios.push(limited / free);
    }
    for (const gateway of gateways) assert.equal(await gateway.metric('rowfence_denials_total'), 0);
    await Promise.all(gateways.map(({ stop }) => stop()));
  }
  console.log(`${name}: ${quantile(ratios, 0.5).toFixed(2)}x the calls with no rates`);
}

console.log(machine());
try {
  await compare('in memory, by CPU second', undefined, PAIRS, (gateways) => Promise.all(gateways.map(callsPerCpu)));
  // The database's work counts too, so these take turns and go by the clock.
  await compare('in PostgreSQL, by the clock', { url: postgres.url() }, 1, async (gateways) => {
    const rates = [];
    for (const gateway of gateways) rates.push(await wrk(proxies, gateway, { answer, seconds: 1 }));
    console.log(`  ${rates.map(Math.round).join(' against ')} calls a second`);
    return rates;
  });
} finally {
  await Promise.all([proxies.close(), postgres.close()]);
}
