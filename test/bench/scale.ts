// What the size of the binding store, and of one slice, costs. Run: npm run build && npx tsx test/bench/scale.ts
// Add --postgres for the same on a database. It exits 1 if a ratio is past its target.
import assert from 'node:assert/strict';
import { parseArgs } from 'node:util';
import { request } from 'undici';
import { Site } from '../support/site.ts';
import { sendJson, startUpstream } from '../support/upstream.ts';
import { cost, cpuOf, cpuOfCommands, inTurns, machine } from './cpu-time.ts';

const [BINDINGS, ROLE_GRANTS, WIDE_SLICE, SLUGS] = [100_000, 10_000, 10_000, 20_000];
const TARGET = 1.2;
/** A look-up in a larger table misses the processor's caches more. A search of the slice would be hundreds of times. */
const SLICE_TARGET = 2;
const [CLIENTS, CALLS_EACH] = [10, 25];

const { values: flags } = parseArgs({ options: { postgres: { type: 'boolean' } } });
const range = (count, make) => Array.from({ length: count }, (_, n) => make(n));
const slug = (n) => `s${String(n).padStart(5, '0')}`;

// The slice header lists what is held at `needs`, and the answer is checked at `read`. So at `write` the header stays
// short however wide the slice is, and only the check differs.
const classes = ['stream-state'];
const policy = {
  tools: {
    fleet_show: { classes, routes: ['GET /fleet'] },
    fleet_sweep: { classes, needs: 'write', rows: 'upstream', routes: ['GET /sweep'] },
  },
};
// Both slices check the same answer. Its slugs all differ, since a repeated one is remembered and not looked up again.
const sweep = JSON.stringify(range(SLUGS, (n) => ({ stream: `shared/${slug(n)}` })));
const answers = { '/fleet': '[{"stream":"org1/prod"}]', '/sweep': sweep };

const command = (work) => cost(cpuOfCommands, work);
const serving = (gateway, work) => cost(() => cpuOf(gateway.child.pid), work);

async function call(gateway, token, path) {
  const { statusCode, body } = await request(gateway.url + path, { headers: { authorization: `Bearer ${token}` } });
  assert.deepEqual([statusCode, await body.text()], [200, answers[path]]);
}

function apply(site, entries) {
  site.write('wanted.json', JSON.stringify(entries));
  return command(() => site.ok('identity', 'apply', 'wanted.json', '--actor', 'bench'));
}

function report(what, costs, { target = undefined, per = 1 } = {}) {
  const [small, large] = costs.map(({ cpu }) => cpu / per);
  const ratio = large / small;
  const verdict = target ? `  ${ratio <= target ? 'within' : 'PAST'} ${target}x` : '';
  const times = [small, large].map((ms) => `${ms.toFixed(ms < 10 ? 3 : 0)} ms`.padStart(11)).join('');
  console.log(`${what.padEnd(44)}${times}${`${ratio.toFixed(2)}x`.padStart(10)}${verdict}`);
  if (ratio > target) process.exitCode = 1;
}

const tenant = (n) => ({ subject: `tenant${n}`, streams: [`org${n}/=admin`, `stream${n}`] });
const role = (n) => ({ kind: 'role-grant', subject: `org${n}/`, streams: [`org${n + 1}/`] });

async function measureStores(sites) {
  const [small, large] = sites;
  await apply(small, [...range(9, tenant), role(0)]);
  const first = await apply(large, range(10_000, tenant));
  const again = await apply(large, range(10_000, tenant));
  console.log(`apply of 10,000 tenants: ${first.cpu} ms, and ${again.cpu} ms when nothing differs`);
  await apply(large, [...range(BINDINGS, tenant), ...range(ROLE_GRANTS, role)]);
  console.log(`10 rows against ${BINDINGS} bindings and ${ROLE_GRANTS} role grants:`);

  const onBoth = (rounds, job) =>
    inTurns(
      rounds,
      sites.map((site, index) => (round) => job(site, index, round)),
    );
  const gateways = [];
  const start = async (site, index) => {
    await gateways[index]?.stop();
    gateways[index] = await site.serve();
    return { cpu: cpuOf(gateways[index].child.pid) };
  };
  report('start-up', await onBoth(2, start));

  const tokens = await Promise.all(sites.map((site) => site.mint('tenant0')));
  const get = (index) => call(gateways[index], tokens[index], '/fleet');
  const client = async (index) => {
    for (let count = 0; count < CALLS_EACH; count++) await get(index);
  };
  const load = (_, index) => serving(gateways[index], () => Promise.all(range(CLIENTS, () => client(index))));
  await onBoth(20, load);
  report('warm request', await onBoth(40, load), { target: TARGET, per: CLIENTS * CALLS_EACH });

  const enroll = (site, _, round) => command(() => site.enroll(`new${round}`, 'alpha'));
  const catchUp = (site, index, round) =>
    serving(gateways[index], () => enroll(site, index, round).then(() => get(index)));
  report('catching up with an enroll', await onBoth(2, catchUp));
  report('enroll', await onBoth(2, enroll));
  const verify = (site) => command(() => site.ok('identity', 'verify'));
  report('verify, which checks every signature', await onBoth(1, verify));
}

async function measureSlices(site) {
  const sizes = { narrow: 10, wide: WIDE_SLICE };
  const entries = Object.entries(sizes).map(([subject, size]) => ({
    subject,
    streams: ['own=write', 'shared/', ...range(size - 2, slug)],
  }));
  await apply(site, entries);
  const gateway = await site.serve();
  const jobs = [];
  for (const subject of Object.keys(sizes)) {
    const token = await site.mint(subject);
    jobs.push(() => serving(gateway, () => call(gateway, token, '/sweep')));
  }
  await inTurns(20, jobs);
  console.log(`A slice of 10 names against one of ${WIDE_SLICE}:`);
  report(`checking an answer of ${SLUGS} slugs`, await inTurns(100, jobs), { target: SLICE_TARGET });
}

const upstream = await startUpstream(({ url }, response) => {
  upstream.received.length = 0;
  sendJson(response, answers[url]);
});
const cluster = flags.postgres ? await (await import('../support/postgres.ts')).Postgres.create() : undefined;
const sites = [];
try {
  while (sites.length < 2) {
    const store = cluster && { url: await cluster.createDatabase() };
    sites.push(await Site.create({ settings: { upstream: { url: upstream.url }, store }, policy }));
  }
  console.log(`${machine()}, ${cluster ? 'PostgreSQL' : 'files'}. Times are the CPU time of rowfence's process.`);
  await measureStores(sites);
  await measureSlices(sites[0]);
} finally {
  await Promise.all(sites.map((site) => site.close()));
  await Promise.all([upstream.close(), cluster?.close()]);
}
