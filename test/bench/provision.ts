// Enrolling many tenants. Run: npm run build && npx tsx test/bench/provision.ts [api] [apply] [--postgres]
// It exits 1 if the API takes over a minute, or if apply does not fit its heap.
import assert from 'node:assert/strict';
import { parseArgs } from 'node:util';
import { Pool } from 'undici';
import { startIssuer } from '../support/issuer.ts';
import { rowfence, Site } from '../support/site.ts';
import { sendJson, startUpstream } from '../support/upstream.ts';
import { PROVISION, provision, SECRETS } from '../tools/provision/harness.ts';
import { cost, cpuOf, cpuOfCommands, machine } from './cpu-time.ts';

const [TENANTS, BINDINGS, HEAP_MIB, TARGET_S] = [10_000, 100_000, 512, 60];

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: { postgres: { type: 'boolean' }, connections: { type: 'string', default: '32' } },
});
const range = (count, make) => Array.from({ length: count }, (_, n) => make(n));
const seconds = (ms) => `${(ms / 1000).toFixed(1)} s`;

const PARTS = {
  /** Each connection enrolls a tenant, then makes that tenant's first call, which must be allowed. */
  async api(site) {
    const connections = Number(flags.connections);
    const tokens = await Promise.all(range(TENANTS, (n) => issuer.token({ sub: `tenant${n}` })));
    const [api, gateway] = await Promise.all([provision(site), site.serve()]);
    const pools = [api, gateway].map(({ url }) => new Pool(url, { connections }));
    const send = async (pool, token, request) => {
      const { statusCode, body } = await pool.request({ ...request, headers: { authorization: `Bearer ${token}` } });
      return [statusCode, await body.text()];
    };
    const times = [];
    let next = 0;
    const signUps = async () => {
      for (let n = next++; n < TENANTS; n = next++) {
        const stream = `customers/${n}`;
        const put = { method: 'PUT', path: `/v1/bindings/tenant${n}`, body: JSON.stringify({ streams: [stream] }) };
        const began = performance.now();
        assert.equal((await send(pools[0], SECRETS.SIGNUP_KEY, put))[0], 201);
        times.push(performance.now() - began);
        const answer = await send(pools[1], tokens[n], { method: 'GET', path: '/fleet' });
        assert.deepEqual(answer, [200, JSON.stringify({ streams: [stream] })]);
      }
    };
    const { cpu, elapsed } = await cost(
      () => cpuOf(api.child.pid),
      () => Promise.all(range(connections, signUps)),
    );
    await api.stop('SIGKILL');
    await Promise.all(pools.map((pool) => pool.close()));
    assert.equal(JSON.parse(await site.ok('identity', 'verify', '--json')).rows, TENANTS);
    const [median, p99] = [0.5, 0.99].map((share) => times.sort((a, b) => a - b)[share * TENANTS].toFixed(1));
    console.log(
      `${TENANTS} sign-ups and first calls, ${connections} at once: ${seconds(elapsed)}. ` +
        `A PUT takes ${median} ms, p99 ${p99} ms; provision used ${seconds(cpu)} of CPU.`,
    );
    if (elapsed > TARGET_S * 1000) process.exitCode = 1;
  },

  async apply(site) {
    site.write(
      'wanted.yaml',
      range(BINDINGS, (n) => `- { subject: tenant${n}, streams: [org${n}/=admin, s${n}] }\n`).join(''),
    );
    site.write('peak.cjs', "process.on('exit', () => console.error(process.resourceUsage().maxRSS));");
    const env = { NODE_OPTIONS: `--max-old-space-size=${HEAP_MIB} --require ./peak.cjs` };
    for (const [what, expected] of [
      ['into an empty store', `Rows written: ${BINDINGS}`],
      ['when nothing differs', 'Nothing was written'],
    ]) {
      let peak;
      const { cpu, elapsed } = await cost(cpuOfCommands, async () => {
        const ran = await rowfence(['identity', 'apply', 'wanted.yaml', '--actor', 'bench'], { cwd: site.dir, env });
        assert(ran.status === 0 && ran.stdout.includes(expected), ran.stderr);
        peak = Math.round(Number(ran.stderr) / 1024);
      });
      console.log(
        `apply of ${BINDINGS} bindings in a ${HEAP_MIB} MiB heap, ${what}: ` +
          `${seconds(elapsed)}, ${seconds(cpu)} of CPU, ${peak} MiB resident at most.`,
      );
    }
  },
};

const parts = positionals.length > 0 ? positionals : Object.keys(PARTS);
assert(
  parts.every((part) => part in PARTS),
  `The parts are: ${Object.keys(PARTS).join(', ')}.`,
);
const issuer = await startIssuer();
const upstream = await startUpstream(({ headers }, response) => {
  upstream.received.length = 0;
  sendJson(response, `{"streams":${headers['x-stream-slice']}}`);
});
const support = flags.postgres ? await import('../support/postgres.ts') : undefined;
const cluster = await support?.Postgres.create({ fsync: 'on' });
try {
  if (cluster) assert.deepEqual(await support.sql(cluster.url(), 'SHOW fsync'), [{ fsync: 'on' }]);
  console.log(`${machine()}, ${cluster ? 'PostgreSQL' : 'files'}.`);
  for (const part of parts) {
    const store = cluster && { url: await cluster.createDatabase() };
    const site = await Site.create({
      settings: { upstream: { url: upstream.url }, issuers: [issuer.entry], store, provision: PROVISION },
      policy: { tools: { fleet_show: { classes: ['stream-state'], routes: ['GET /fleet'] } } },
    });
    await PARTS[part](site).finally(() => site.close());
  }
} finally {
  await Promise.all([upstream.close(), issuer.close(), cluster?.close()]);
}
