// What traces cost: CPU time for each call as a ratio to traces off, memory, and the time that a denial takes.
// Run after a build: tsx test/bench/traces.ts [ROUNDS]. It needs Linux, two cores, nginx and wrk.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { freePort } from '../support/free-port.ts';
import { cpuOf, machine, residentBytes } from './cpu-time.ts';
import { stopwatch, wrk } from './load.ts';
import { answerName, callOf, KIB, MIB, Proxies, quantile } from './proxies.ts';

const ROUNDS = Number(process.argv[2] ?? 15);
const DENIALS = 20;
const SPAN_NAME = 'tools/call fleet_show';
const load = { answer: answerName(KIB, 'json'), seconds: 1 };

/** Spans received, by the first step of the path that they were sent to. */
const received = new Map();
const collector = createServer(async (request, response) => {
  const [body, key] = [await buffer(request), request.url.split('/')[1]];
  received.set(key, (received.get(key) ?? 0) + body.toString('latin1').split(SPAN_NAME).length - 1);
  response.end();
});
await once(collector.listen(0, '127.0.0.1'), 'listening');

const CASES = [
  { name: 'off' },
  { name: '1%', port: collector.address().port, ratio: 0.01 },
  { name: '100%', port: collector.address().port, ratio: 1 },
  { name: '100%, collector away', port: await freePort(), ratio: 1 },
];

const eventLoopCpu = (pid) => Number.parseInt(readFileSync(`/proc/${pid}/schedstat`, 'utf8'), 10) / 1e6;
const residentMib = (pid) => residentBytes(pid, 'VmRSS') / MIB;
const callsOf = (gateway) => gateway.metric('rowfence_requests_total', 'fleet_show');

const proxies = await new Proxies().prepare(1);
try {
  const runs = [];
  for (const [key, { name, port, ratio }] of CASES.entries()) {
    Object.assign(process.env, {
      OTEL_EXPORTER_OTLP_ENDPOINT: port ? `http://127.0.0.1:${port}/${key}` : '',
      OTEL_TRACES_SAMPLER: 'traceidratio',
      OTEL_TRACES_SAMPLER_ARG: `${ratio}`,
    });
    const gateway = await proxies.startRowfence();
    runs.push({
      key: `${key}`,
      name,
      gateway,
      idleMib: residentMib(gateway.pid),
      all: [],
      loop: [],
      denials: [[], []],
    });
  }
  // Until the compiler has settled, its own work is most of the CPU time.
  for (const { gateway } of runs) await wrk(proxies, gateway, { ...load, seconds: 20 });

  for (let round = 0; round < ROUNDS; round++) {
    for (const { gateway, all, loop } of round % 2 ? runs.toReversed() : runs) {
      const callsBefore = await callsOf(gateway);
      const before = [cpuOf(gateway.pid), eventLoopCpu(gateway.pid)];
      await wrk(proxies, gateway, load);
      // The export thread is a little behind.
      await sleep(100);
      const after = [cpuOf(gateway.pid), eventLoopCpu(gateway.pid)];
      const calls = (await callsOf(gateway)) - callsBefore;
      all.push((after[0] - before[0]) / calls);
      loop.push((after[1] - before[1]) / calls);
    }
  }
  for (const run of runs) {
    assert.equal(await run.gateway.metric('rowfence_denials_total'), 0);
    Object.assign(run, { mib: residentMib(run.gateway.pid), watch: stopwatch(run.gateway) });
  }

  // One denial comes before the upstream is called and has one span. The other comes after, and has two.
  const denied = [
    [load.answer, callOf('cost_show')],
    ['leak.json', callOf()],
  ];
  for (let round = 0; round < DENIALS; round++) {
    for (const { watch, denials } of runs) {
      for (const [index, asked] of denied.entries()) {
        const { ms, start } = await watch.time(proxies.tokens[0], ...asked);
        assert.match(start, /access-denied/);
        denials[index].push(ms);
      }
    }
  }
  for (const run of runs) {
    run.calls = await callsOf(run.gateway);
    await run.watch.close();
  }
  await Promise.all(runs.map(({ gateway }) => gateway.stop()));

  const toOff = (run, clock) => {
    const ratios = run[clock].map((ms, round) => ms / runs[0][clock][round]);
    const [low, median, high] = [0.25, 0.5, 0.75].map((share) => quantile(ratios, share).toFixed(2));
    return `${median} (${low}-${high})`;
  };
  console.log(`${machine()}; medians and quartiles of ${ROUNDS} rounds`);
  const row = (run) => ({
    'µs a call': Math.round(quantile(run.all, 0.5) * 1000),
    'CPU / off': toOff(run, 'all'),
    'event loop / off': toOff(run, 'loop'),
    'MiB idle, loaded': `${Math.round(run.idleMib)}, ${Math.round(run.mib)}`,
    'denial ms, before and after the upstream': run.denials.map((each) => quantile(each, 0.5).toFixed(2)).join(', '),
    'spans received': `${((100 * (received.get(run.key) ?? 0)) / (2 * run.calls)).toFixed(1)}%`,
  });
  console.table(Object.fromEntries(runs.map((run) => [run.name, row(run)])));
} finally {
  await proxies.close();
  collector.close();
}
