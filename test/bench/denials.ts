/** Whether the clock tells denials apart, and what their padding costs. */
import assert from 'node:assert/strict';
import { randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Pool } from 'undici';
import { stopwatch, wrk } from './load.ts';
import { answerName, callOf, cpuSeconds, headersOf, KIB } from './proxies.ts';

const SAMPLES = 400;
const WARM_UP = 40;
const RATE = 1000;
const SECONDS = 5;
const CLEAN = answerName(KIB, 'json');

export async function measureDenialTiming(proxies) {
  const [token] = proxies.tokens;
  const gateway = await proxies.startRowfence();
  const { time, close } = stopwatch(gateway);
  const causes = Object.entries({
    'token-invalid': [`${token.slice(0, -8)}AAAAAAAA`, CLEAN],
    unbound: [await proxies.token({ sub: 'stranger' }), CLEAN],
    'no-class': [await proxies.token({ scope: 'other-scope' }), CLEAN],
    undeclared: [token, CLEAN, callOf('fleet_drop')],
    'missing-class': [token, CLEAN, callOf('cost_show')],
    'argument-outside-slice': [token, CLEAN, callOf('fleet_show', { slug: 'beta' })],
    'boundary-violation': [token, 'leak.sse'],
    'not-found': [token, 'missing.json'],
    'response-opaque': [token, 'page.html'],
  }).map(([cause, request]) => ({ cause, request, samples: [] }));

  for (let round = -WARM_UP; round < SAMPLES; round++) {
    for (const left = [...causes]; left.length > 0; ) {
      const [{ request, samples }] = left.splice(randomInt(left.length), 1);
      const { ms } = await time(...request);
      if (round >= 0) samples.push(ms);
    }
  }
  for (const { cause } of causes)
    assert.equal(await gateway.metric('rowfence_denials_total', cause), WARM_UP + SAMPLES, cause);
  await close();
  await gateway.stop();

  const pairs = causes.flatMap((one, index) =>
    causes
      .slice(0, index)
      .map((other) => ({ pair: `${one.cause} and ${other.cause}`, distance: distance(one.samples, other.samples) })),
  );
  const [worst] = pairs.toSorted((a, b) => b.distance - a.distance);
  return { ...worst, pairs: pairs.length, fastestMs: Math.min(...causes.flatMap(({ samples }) => samples)) };
}

export async function measureDenialCost(proxies) {
  const gateway = await proxies.startRowfence();
  const pool = new Pool(gateway.url, { connections: 128 });
  const headers = headersOf(proxies.tokens[0], CLEAN);
  async function flood(tool = 'cost_show') {
    const request = { method: 'POST', path: '/mcp', headers, body: callOf(tool) };
    const answers = [];
    for (const startedAt = performance.now(); answers.length < RATE * SECONDS; await sleep(1)) {
      const due = Math.min(RATE * SECONDS, ((performance.now() - startedAt) * RATE) / 1000);
      while (answers.length < due) answers.push(pool.request(request).then(({ body }) => body.dump()));
    }
    await Promise.all(answers);
  }
  const allowed = () => wrk(proxies, gateway, { answer: CLEAN, seconds: SECONDS });
  await Promise.all([flood(), allowed()]);

  async function shareOf(tool) {
    const before = cpuSeconds(gateway.pid);
    await flood(tool);
    return (cpuSeconds(gateway.pid) - before) / SECONDS;
  }
  const [coreShare, allowedShare] = [await shareOf('cost_show'), await shareOf('fleet_show')];
  const allowedAlone = await allowed();
  const [allowedBeside] = await Promise.all([allowed(), flood()]);
  assert.equal(await gateway.metric('rowfence_denials_total'), 3 * RATE * SECONDS);
  await pool.close();
  await gateway.stop();
  return { coreShare, allowedShare, allowedAlone, allowedBeside };
}

/** The two-sample Kolmogorov-Smirnov distance. */
function distance(one, other) {
  const share = (samples, limit) => samples.filter((ms) => ms <= limit).length / samples.length;
  return Math.max(...[...one, ...other].map((limit) => Math.abs(share(one, limit) - share(other, limit))));
}
