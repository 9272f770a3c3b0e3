// What a command and several servers cost. It needs npm's mcp-proxy on the PATH.
// Run: npm run build && npx tsx test/bench/upstreams.ts [warm] [turns] [servers]
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Agent, getGlobalDispatcher, request, setGlobalDispatcher } from 'undici';
import { ACCEPT } from '../support/client.ts';
import { freePort } from '../support/free-port.ts';
import { startIssuer } from '../support/issuer.ts';
import { ROOT, Site } from '../support/site.ts';
import { sendJson, startUpstream } from '../support/upstream.ts';
import { until } from '../support/waiting.ts';
import { cost, cpuOf, inTurns, machine } from './cpu-time.ts';

const FILESYSTEM = join(ROOT, 'node_modules/.bin/mcp-server-filesystem');
const PLAIN = join(ROOT, 'fixtures/stdio/plain-server.js');
const HELLO = { protocolVersion: '2025-11-25', capabilities: {}, clientInfo: { name: 'bench', version: '1' } };
const classes = ['stream-state'];

const range = (count, make) => Array.from({ length: count }, (_, n) => make(n));
const closing = [];
const issuer = await startIssuer();

async function gatewayFor(settings, policy, subjects) {
  const site = await Site.create({ settings: { issuers: [issuer.entry], ...settings }, policy });
  closing.push(site);
  await site.apply(...subjects.map((subject) => ({ subject, streams: [subject] })));
  return site;
}

/** An MCP session. Each method gives the status and the text of its answer. */
function sessionAt(url, token) {
  const headers = { ...ACCEPT, 'content-type': 'application/json', authorization: `Bearer ${token}` };
  let id = 0;
  async function post(message) {
    const body = JSON.stringify({ jsonrpc: '2.0', ...message });
    const answer = await request(`${url}/mcp`, { method: 'POST', headers, body });
    if (answer.headers['mcp-session-id']) headers['mcp-session-id'] = answer.headers['mcp-session-id'];
    return { status: answer.statusCode, text: await answer.body.text() };
  }
  return {
    async open() {
      const answer = await post({ id: ++id, method: 'initialize', params: HELLO });
      return answer.status === 200 ? post({ method: 'notifications/initialized' }) : answer;
    },
    call: (name, args) => post({ id: ++id, method: 'tools/call', params: { name, arguments: args } }),
  };
}

const PARTS = {
  async warm() {
    const upstream = { command: [FILESYSTEM, 'data/{name}'] };
    const site = await gatewayFor({ upstream }, { tools: { read_text_file: { classes } } }, ['acme']);
    const path = site.path('data/acme/a.txt');
    site.write('data/acme/a.txt', 'word '.repeat(200));
    const gateway = await site.serve();
    const port = await freePort();
    const flags = ['--host', '127.0.0.1', '--port', port, '--server', 'stream', '--no-eventStore'];
    const peer = spawn('mcp-proxy', [...flags, '--', FILESYSTEM, site.path('data/acme')], { stdio: 'ignore' });
    closing.push({ close: () => peer.kill() });
    await until(() => fetch(`http://127.0.0.1:${port}/ping`).catch(() => false));
    const token = await issuer.token();

    const [through, alone] = await inTurns(6, [
      () =>
        cost(
          () => 0,
          () => sessionAt(gateway.url, token).open(),
        ),
      () =>
        cost(
          () => 0,
          async () => {
            const child = spawn(FILESYSTEM, [site.path('data/acme')], { stdio: ['pipe', 'pipe', 'ignore'] });
            child.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'initialize', params: HELLO })}\n`);
            await once(child.stdout, 'data');
            child.kill();
          },
        ),
    ]);
    console.log(
      `first call: ${through.elapsed.toFixed(0)} ms; the program's own start: ${alone.elapsed.toFixed(0)} ms`,
    );

    const jobs = [];
    for (const [url, pid] of [
      [gateway.url, gateway.child.pid],
      [`http://127.0.0.1:${port}`, peer.pid],
    ]) {
      const session = sessionAt(url, token);
      await session.open();
      const calls = async () => {
        for (let count = 0; count < 100; count++)
          assert.match((await session.call('read_text_file', { path })).text, /word word/);
      };
      jobs.push(() => cost(() => cpuOf(pid), calls));
    }
    await inTurns(15, jobs);
    const [own, other] = await inTurns(20, jobs);
    for (const kind of ['elapsed', 'cpu']) {
      const [a, b] = [own, other].map((each) => (each[kind] / 100).toFixed(2));
      console.log(`warm call, ${kind}: ${a} ms, mcp-proxy ${b} ms, ${(own[kind] / other[kind]).toFixed(2)}x`);
    }
  },

  async turns() {
    const tenants = range(200, (n) => `t${n}`);
    const upstream = { command: [process.execPath, PLAIN, '{name}'], max_processes: 64, idle_ms: 10_000 };
    const site = await gatewayFor({ upstream }, { watch: [], tools: { whoami: { classes } } }, tenants);
    const gateway = await site.serve();
    const { pid } = gateway.child;
    const children = () => readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').split(' ').filter(Boolean).length;
    const descriptors = () => readdirSync(`/proc/${pid}/fd`).length;
    const tally = {};
    let most = 0;
    async function turn(sub) {
      const session = sessionAt(gateway.url, await issuer.token({ sub }));
      const opened = await session.open();
      const { status, text } = opened.status === 202 ? await session.call('whoami', {}) : opened;
      if (status === 200)
        assert.deepEqual(JSON.parse(JSON.parse(/\{.*/.exec(text)[0]).result.content[0].text).args, [sub]);
      tally[status] = (tally[status] ?? 0) + 1;
      most = Math.max(most, await gateway.metric('rowfence_processes'));
    }
    /** The benchmark's own kept connections would count among the gateway's descriptors. */
    async function emptied() {
      await getGlobalDispatcher().close();
      setGlobalDispatcher(new Agent());
      await until(async () => (await gateway.metric('rowfence_processes')) === 0 && children() === 0, 200);
      await sleep(1000);
    }
    await turn('t0');
    await emptied();
    const before = [children(), descriptors()];
    const queue = [...tenants, ...tenants];
    await Promise.all(
      range(8, async () => {
        while (queue.length > 0) await turn(queue.shift());
      }),
    );
    await emptied();
    console.log(
      `200 tenants, two turns each, eight at once: ${JSON.stringify(tally)} by status, ${most} processes at most`,
    );
    console.log(`children and descriptors: ${before} before, ${[children(), descriptors()]} after`);
  },

  async servers() {
    const upstream = await startUpstream((_, response) => sendJson(response, [{ stream: 'acme' }]));
    closing.push(upstream);
    const resource = 'https://tools.example.com';
    const jobs = [];
    for (const count of [1, 20]) {
      const servers = range(count, (n) => ({ path: `/s${n}`, policy: 'policy.yaml', upstream: { url: upstream.url } }));
      const settings = { resource, servers, upstream: undefined, policy: undefined };
      const site = await gatewayFor(settings, { tools: { list: { classes, routes: ['GET /list'] } } }, ['acme']);
      const { url, child } = await site.serve();
      const { path } = servers.at(-1);
      const headers = { authorization: `Bearer ${await issuer.token({ aud: `${resource}${path}/mcp` })}` };
      const client = async () => {
        for (let call = 0; call < 30; call++) {
          const { statusCode, body } = await request(`${url}${path}/list`, { headers });
          assert.equal(statusCode, 200, await body.text());
        }
      };
      jobs.push(() =>
        cost(
          () => cpuOf(child.pid),
          () => Promise.all(range(10, client)),
        ),
      );
    }
    await inTurns(30, jobs);
    const [one, twenty] = await inTurns(60, jobs);
    const ratio = (kind) => `${(twenty[kind] / one[kind]).toFixed(2)}x`;
    console.log(
      `a call to the last of 20 servers, against the only one: ${ratio('cpu')} CPU, ${ratio('elapsed')} elapsed`,
    );
  },
};

console.log(machine());
try {
  const asked = process.argv.slice(2);
  for (const name of asked.length > 0 ? asked : Object.keys(PARTS)) await PARTS[name]();
} finally {
  await Promise.all([issuer, ...closing].map((each) => each.close()));
}
