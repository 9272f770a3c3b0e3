// What the size of the policy costs a look-up, and a whole call. Run: npm run build && npx tsx test/bench/routes.ts
import assert from 'node:assert/strict';
import { request } from 'undici';
import { Rulebook } from '../../gateway/core/policy/rulebook.ts';
import { rulebookOf } from '../support/rules.ts';
import { Site } from '../support/site.ts';
import { sendJson, startUpstream } from '../support/upstream.ts';
import { cost, cpuOf, inTurns, machine } from './cpu-time.ts';

const SIZES = [3, 3000];
const [LOOK_UPS, CLIENTS, CALLS_EACH] = [2000, 10, 20];

const range = (count, make) => Array.from({ length: count }, (_, n) => make(n));
const name = (n) => `r${String(n).padStart(5, '0')}`;
const ownCpu = () => cpuOf(process.pid);

function policyOf(size, classes) {
  const named = (make) => Object.fromEntries(range(size, (n) => make(name(n))));
  return {
    tools: named((each) => [each, { classes, routes: [`GET /api/${each}/:id`] }]),
    resources: named((each) => [`db://${each}/{id}`, { classes }]),
    passthrough: range(size, (n) => ({ route: `GET /static/${name(n)}/*file`, access: 'public' })),
  };
}

/** Each job is given the name of its policy's last entry, and does `per` operations. */
async function compare(what, per, jobs) {
  const turns = jobs.map((job, index) => () => job(name(SIZES[index] - 1)));
  await inTurns(10, turns);
  const [small, large] = (await inTurns(20, turns)).map(({ cpu }) => (1000 * cpu) / per);
  const times = [small, large].map((us) => `${us.toFixed(2)} µs`.padStart(12)).join('');
  console.log(`${what.padEnd(20)}${times}  ${(large / small).toFixed(2)}x`);
}

console.log(`${machine()}\nCPU time with ${SIZES.join(' against ')} routes, resources and passthrough entries each:`);
const rulebooks = SIZES.map((size) => rulebookOf(policyOf(size, ['open'])));
const lookUps = {
  route: (rulebook, last) => rulebook.route('GET', `/api/${last}/7`)[0],
  passthrough: (rulebook, last) => rulebook.passthrough('GET', `/static/${last}/a.css`)[0],
  resource: (rulebook, last) => rulebook.resource(`db://${last}/7`)[0],
  'resource by name': (rulebook, last) => rulebook.rule('resource', `db://${last}/{id}`),
};
for (const [what, lookUp] of Object.entries(lookUps)) {
  const job = (rulebook) => (last) => cost(ownCpu, () => range(LOOK_UPS, () => assert(lookUp(rulebook, last))));
  await compare(what, LOOK_UPS, rulebooks.map(job));
}

const upstream = await startUpstream((_, response) => sendJson(response, [{ stream: 'alpha' }]));
const sites = [];
try {
  const jobs = [];
  for (const size of SIZES) {
    const site = await Site.create({
      settings: { upstream: { url: upstream.url } },
      policy: policyOf(size, ['stream-state']),
    });
    sites.push(site);
    await site.enroll('acme', 'alpha');
    const headers = { authorization: `Bearer ${await site.mint('acme')}` };
    const { url, child } = await site.serve();
    const client = async (last) => {
      for (let count = 0; count < CALLS_EACH; count++) {
        const { statusCode, body } = await request(`${url}/api/${last}/7`, { headers });
        assert.equal(statusCode, 200, await body.text());
      }
    };
    const clock = () => cpuOf(child.pid);
    jobs.push((last) => cost(clock, () => Promise.all(range(CLIENTS, () => client(last)))));
  }
  await compare('a whole call', CLIENTS * CALLS_EACH, jobs);
} finally {
  await Promise.all([...sites, upstream].map((each) => each.close()));
}

const { cpu } = await cost(ownCpu, () => new Rulebook(rulebooks[1].policy, 512));
console.log(`building the larger rulebook: ${cpu.toFixed(0)} ms`);
