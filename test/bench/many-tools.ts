// What the number of tools costs a call, and how long a reload or a scrape holds calls up.
// Run: npm run build && npx tsx test/bench/many-tools.ts
import assert from 'node:assert/strict';
import { request } from 'undici';
import { rpc } from '../support/messages.ts';
import { Site } from '../support/site.ts';
import { sendJson, startUpstream } from '../support/upstream.ts';
import { until } from '../support/waiting.ts';
import { cost, cpuOf, inTurns, machine } from './cpu-time.ts';

const SIZES = [30, 3000];
const [CLIENTS, CALLS_EACH, ROUNDS] = [10, 30, 6];

const range = (count, make) => Array.from({ length: count }, (_, n) => make(n));
const upstream = await startUpstream((_, response) => sendJson(response, { id: 1, result: { stream: 'alpha' } }));
const sites = [];

async function start(size) {
  const tools = range(size, (n) => [`t${n}`, { classes: ['stream-state'], routes: [`GET /api/t${n}/:id`] }]);
  const site = await Site.create({
    settings: { upstream: { url: upstream.url } },
    policy: { tools: Object.fromEntries(tools) },
  });
  sites.push(site);
  await site.enroll('acme', 'alpha');
  const headers = { authorization: `Bearer ${await site.mint('acme')}`, 'content-type': 'application/json' };
  const gateway = await site.serve();
  let count = 0;
  /** Every tool is called in its turn, so that each has its series in the metrics. */
  async function call(how) {
    const name = `t${count++ % size}`;
    const { body } = await (how === 'MCP'
      ? request(`${gateway.url}/mcp`, { method: 'POST', headers, body: rpc('tools/call', { name }) })
      : request(`${gateway.url}/api/${name}/7`, { headers }));
    assert.match(await body.text(), /alpha/);
  }
  return { gateway, call };
}

/** The longest of the calls that are made, one after another, while something else goes on. */
async function longestCall({ call }, meanwhile) {
  let [longest, isOver] = [0, false];
  meanwhile().then(() => {
    isOver = true;
  });
  while (!isOver) longest = Math.max(longest, (await cost(() => 0, call)).elapsed);
  return `${longest.toFixed(0)} ms`;
}

try {
  console.log(machine());
  const started = [await start(SIZES[0]), await start(SIZES[1])];
  for (const how of ['MCP', 'a route']) {
    const jobs = started.map(({ gateway, call }) => {
      const client = async () => {
        for (let count = 0; count < CALLS_EACH; count++) await call(how);
      };
      return () =>
        cost(
          () => cpuOf(gateway.child.pid),
          () => Promise.all(range(CLIENTS, client)),
        );
    });
    await inTurns(2 * ROUNDS, jobs);
    const [few, many] = (await inTurns(ROUNDS, jobs)).map(({ cpu }) => (1000 * cpu) / (CLIENTS * CALLS_EACH));
    const times = `${few.toFixed(0)} µs with ${SIZES[0]} tools, ${many.toFixed(0)} µs with ${SIZES[1]}`;
    console.log(`CPU time of a call over ${how}: ${times}, ${(many / few).toFixed(2)}×`);
  }
  const { gateway } = started[1];
  const scrape = async () => (await request(`${gateway.admin}/metrics`)).body.dump({ limit: 2 ** 30 });
  console.log(`Longest call during a scrape: ${await longestCall(started[1], scrape)}`);
  const reload = () => gateway.child.kill('SIGHUP') && until(() => gateway.said('policy reloaded').length > 0);
  const reloadedAt = performance.now();
  const longest = await longestCall(started[1], reload);
  console.log(`Longest call during a reload: ${longest}, of ${(performance.now() - reloadedAt).toFixed(0)} ms`);
} finally {
  await Promise.all([...sites, upstream].map((each) => each.close()));
}
