// Usage: npm run bench:streams [-- STREAMS]
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { event, startEvents } from '../support/messages.ts';
import { createRig } from '../support/rig.ts';
import { threeTenants } from '../support/tenants.ts';
import { until } from '../support/waiting.ts';

const STREAMS = Number(process.argv[2] ?? 1000);
const TARGET_MIB = 256;
/** Long enough for four keep-alives, each of which judges the caller again. */
const IDLE_MS = 61_000;

const rig = await createRig(threeTenants()).start();
try {
  const gateway = await rig.serve();
  const mebibytes = (field) =>
    Number(new RegExp(`${field}:\\s+(\\d+)`).exec(readFileSync(`/proc/${gateway.child.pid}/status`, 'utf8'))[1]) / 1024;
  const before = mebibytes('VmRSS');

  const upstreams = [];
  rig.upstream.answer = (_request, response) => upstreams.push(startEvents(response));
  const streams = [];
  while (streams.length < STREAMS) {
    const batch = Array.from({ length: Math.min(100, STREAMS - streams.length) }, () => gateway.stream('GET', '/mcp'));
    streams.push(...(await Promise.all(batch)));
  }
  await sleep(IDLE_MS);
  const idle = mebibytes('VmRSS');

  const note = { jsonrpc: '2.0', method: 'notifications/message', params: { level: 'info', data: 'still open' } };
  for (const response of upstreams) response.write(event(note));
  await until(() => streams.every(({ text }) => text.includes('still open')));
  const peak = mebibytes('VmHWM');

  console.log(`resident with no stream      ${before.toFixed(0)} MiB`);
  console.log(`with ${STREAMS} idle streams       ${idle.toFixed(0)} MiB`);
  console.log(`peak, with an event on each  ${peak.toFixed(0)} MiB`);
  if (STREAMS <= 1000) assert.ok(peak <= TARGET_MIB, `the target is ${TARGET_MIB} MiB`);
} finally {
  await rig.close();
}
