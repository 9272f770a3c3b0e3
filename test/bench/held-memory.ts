// What requests that wait for their upstream take in memory, against what `limits.buffered_bytes` counts. Linux only.
// Run: npm run build && npx tsx test/bench/held-memory.ts
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { rpc } from '../support/messages.ts';
import { Site } from '../support/site.ts';
import { until } from '../support/waiting.ts';

const MIB = 2 ** 20;
const LOADS = [
  [20, 3_900_000],
  [1500, 63_000],
  [3000, 100],
];

let received = 0;
const upstream = createServer((request) => request.resume().on('end', () => received++));
await once(upstream.listen({ port: 0, host: '127.0.0.1', backlog: 4096 }), 'listening');
const site = await Site.create({
  settings: { upstream: { url: `http://127.0.0.1:${upstream.address().port}` } },
  policy: { tools: { rows: { classes: ['stream-state'] } } },
});
try {
  await site.enroll('acme', 'alpha');
  const token = await site.mint('acme');
  for (const [count, bytes] of LOADS) {
    const gateway = await site.serve();
    const resident = () => /VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${gateway.child.pid}/status`, 'utf8'))[1] / 1024;
    const list = Array(Math.floor(bytes / 3)).fill({});
    const body = Buffer.from(rpc('tools/call', { name: 'rows', arguments: { list } }));
    const idle = resident();
    received = 0;
    for (let sent = 1; sent <= count; sent++) {
      void gateway.request('POST', '/mcp', { token, body });
      if (sent % 100 === 0 || sent === count) await until(() => received === sent);
    }
    const counted = (await gateway.metric('rowfence_buffered_bytes')) / MIB;
    const taken = resident() - idle;
    console.log(
      `${count} requests of ${bytes} bytes: ${taken.toFixed(0)} MiB over idle, ${counted.toFixed(0)} counted`,
    );
    await gateway.stop('SIGKILL');
  }
} finally {
  upstream.closeAllConnections();
  upstream.close();
  await site.close();
}
