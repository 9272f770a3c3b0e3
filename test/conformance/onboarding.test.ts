import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { afterAll, afterEach, expect, test, vi } from 'vitest';
import { parse } from 'yaml';
import { createClient, requestTo } from '../support/client.ts';
import { freePort } from '../support/free-port.ts';
import { BINARY, ROOT } from '../support/site.ts';

const PATIENCE = { timeout: 60_000, interval: 20 };
const PAGE = readFileSync(join(ROOT, 'docs/onboarding.md'), 'utf8');
const JSON_SERVER = 'Fence json-server in ten minutes';
const FLEET = 'Guard a server that narrows by a header';
const home = mkdtempSync(join(tmpdir(), 'rowfence-onboarding-'));
const bin = join(home, 'bin');
const servers = [];

mkdirSync(bin);
symlinkSync(BINARY, join(bin, 'rowfence'));
// npx looks in the folders above its own, so it finds the checkout's json-server and downloads nothing.
mkdirSync(join(home, 'node_modules'));
for (const name of ['.bin', 'json-server']) {
  symlinkSync(join(ROOT, 'node_modules', name), join(home, 'node_modules', name));
}

vi.setConfig({ testTimeout: 180_000 });

afterEach(async () => {
  for (const { child } of servers) if (child.exitCode === null) process.kill(-child.pid, 'SIGKILL');
  await Promise.all(servers.splice(0).map(({ closed }) => closed));
});

afterAll(() => rmSync(home, { recursive: true, force: true }));

/** Runs a block in a process group of its own, so that a server can be ended with its shell. */
function shell(script, cwd) {
  const PATH = bin + delimiter + process.env.PATH;
  const env = { ...process.env, PATH, no_proxy: '127.0.0.1', npm_config_offline: 'true' };
  const child = spawn('bash', ['-euo', 'pipefail', '-c', script], { cwd, env, detached: true });
  const run = { child, stdout: '', stderr: '', closed: once(child, 'close') };
  for (const name of ['stdout', 'stderr']) child[name].on('data', (chunk) => (run[name] += chunk));
  return run;
}

async function startServer(script, cwd, greeting) {
  const server = shell(script, cwd);
  servers.push(server);
  await vi.waitFor(() => expect(server.stdout + server.stderr).toContain(greeting), PATIENCE);
  return server;
}

/** Output as the page shows it: a line of `…` is any lines, `…` within one any text, and columns any width. */
function shownAs(text) {
  const literal = text.trim().replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
  return new RegExp(`^${literal.replace(/ +/g, ' +').replace(/^…$/gm, '[^]*').replaceAll('…', '.*')}$`);
}

const sectionOf = (title) => PAGE.split(/^## /m).find((section) => section.startsWith(`${title}\n`));
const stepsOf = (text) => [...text.matchAll(/^```sh\n([^`]+)```(?:\n\n```text\n([^`]+)```)?/gm)];

/** Runs a section's commands in an empty folder, on free ports, and leaves its servers up. */
async function follow(title) {
  const folder = mkdtempSync(join(home, 'site-'));
  const ports = { 3000: await freePort(), 8080: await freePort() };
  const steps = stepsOf(sectionOf(title).replace(/\b(3000|8080)\b/g, (port) => ports[port]));

  let gateway;
  for (const [, script, shown] of steps) {
    if (script.startsWith('npm run fleet')) {
      await startServer(script, ROOT, 'The fleet server is at');
    } else if (script.startsWith('npx json-server')) {
      await startServer(script, folder, 'Home');
      await vi.waitFor(() => fetch(`http://127.0.0.1:${ports[3000]}/db`), PATIENCE);
    } else if (script.startsWith('rowfence serve')) {
      gateway = await startServer(script, folder, '"msg":"listening"');
    } else {
      const run = shell(script, folder);
      const [status] = await run.closed;
      expect(status, script + run.stderr).toBe(Number(/# exits (\d)/.exec(script)?.[1] ?? 0));
      if (shown) expect(run.stdout.trim(), script).toMatch(shownAs(shown));
      if (gateway && /policy\.yaml\n$/.test(script)) {
        await vi.waitFor(() => expect(gateway.stderr).toContain('policy reloaded'), PATIENCE);
      }
    }
  }
  const clientOf = (port) => createClient((...asked) => requestTo(`http://127.0.0.1:${port}`, ...asked));
  return { folder, server: clientOf(ports[3000]), gateway: clientOf(ports[8080]) };
}

test('every command and output on the page belongs to a walk-through', () => {
  const steps = [JSON_SERVER, FLEET].flatMap((title) => stepsOf(sectionOf(title)));
  expect(steps).toHaveLength(PAGE.split('```sh').length - 1);
  expect(steps.filter(([, , shown]) => shown)).toHaveLength(PAGE.split('```text').length - 1);
});

test("following the page fences json-server: no tenant reads or changes another's rows", async () => {
  const { folder, server, gateway } = await follow(JSON_SERVER);
  const [, token] = /Bearer (\S+)/.exec(readFileSync(join(folder, 'acme'), 'utf8'));
  const send = (request, body) => gateway.send(...request.split(' '), { token, body });
  const stored = async () => JSON.parse((await server.send('GET', '/db')).text).invoices;
  const rows = [
    { id: 1, org: 'alpha', title: 'Paper' },
    { id: 2, org: 'beta', title: 'Merger' },
    { id: 3, org: 'alpha', title: 'Toner' },
  ];
  expect(await stored()).toEqual(rows);
  const scaffold = shell('rowfence policy scaffold', folder);
  expect([(await scaffold.closed)[0], scaffold.stderr]).toEqual([2, expect.stringContaining('--openapi FILE')]);

  for (const [request, body] of [
    ['GET /db'],
    ['GET /invoices/2'],
    ['GET /invoices/99'],
    ['GET /invoices?org=beta'],
    ['GET /invoices?org=alpha&org=beta'],
    ['GET /invoices?org_ne=alpha'],
    ['GET /invoices?title_like=^M'],
    ['GET /invoices/1?_embed=invoices'],
    ['PATCH /invoices/2', { title: 'Mine' }],
    ['PATCH /invoices/2', { org: 'alpha' }],
    ['PATCH /invoices/2', { id: 1, title: 'Mine' }],
    ['PATCH /invoices/1', { id: 2 }],
    ['PATCH /invoices/1', { org: 'beta' }],
    ['PATCH /invoices/1', { org: null }],
    ['PUT /invoices/2', { org: 'alpha' }],
    ['DELETE /invoices/2'],
    ['DELETE /invoices/%32'],
    ['DELETE /invoices/2?org=alpha'],
    ['POST /invoices', { id: 2, title: 'Mine' }],
    ['POST /invoices', { org: 'beta' }],
    ['POST /invoices?org=alpha', { org: 'beta' }],
  ]) {
    const asked = `${request} ${JSON.stringify(body)}`;
    const { status, text } = await send(request, body);
    expect([status, JSON.parse(text).error?.class], asked).toEqual([403, 'access-denied']);
    expect(await stored(), asked).toEqual(rows);
  }

  // A search that matches beta's row looks like one that matches none.
  for (const query of ['q=Merger', 'q=Nothing', 'title=Merger', `q=Merger${'&_limit=9'.repeat(999)}`]) {
    const { status, text } = await send(`GET /invoices?${query}`);
    expect([status, text]).toEqual([200, '[]']);
  }
  expect(JSON.parse((await send('GET /invoices/1')).text)).toEqual(rows[0]);
  expect((await send('DELETE /invoices/3')).status).toBe(200);
  expect(await stored()).toEqual(rows.slice(0, 2));
});

test.each(['rows: upstream', 'slice: { header: X-Org }'])('"%s" silences the search warning', async (line) => {
  const [, script] = stepsOf(sectionOf(JSON_SERVER)).find(([, , shown]) => shown?.includes('a search is refused'));
  const run = shell(script.replace('  invoice_list:\n', `$&    ${line}\n`), mkdtempSync(join(home, 'site-')));
  await run.closed;
  expect(run.stdout).toContain('2 warnings');
  expect(run.stdout).not.toContain('a search is refused');
});

test('following the page takes a server that narrows from a draft to enforcing', async () => {
  const { folder } = await follow(FLEET);
  const toolsOf = (file) => Object.keys(parse(readFileSync(join(folder, file), 'utf8')).tools);
  expect(toolsOf('draft.yaml')).toEqual(expect.arrayContaining(toolsOf('policy.yaml')));
});
