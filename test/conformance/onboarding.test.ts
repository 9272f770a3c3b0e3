import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { afterAll, expect, test, vi } from 'vitest';
import { parse } from 'yaml';
import { freePort } from '../support/free-port.ts';
import { BINARY, ROOT } from '../support/site.ts';

const PATIENCE = { timeout: 60_000, interval: 20 };
const home = mkdtempSync(join(tmpdir(), 'rowfence-onboarding-'));
const [bin, folder] = ['bin', 'site'].map((name) => join(home, name));
const servers = [];

afterAll(async () => {
  for (const { child } of servers) if (child.exitCode === null) process.kill(-child.pid, 'SIGKILL');
  await Promise.all(servers.map(({ closed }) => closed));
  rmSync(home, { recursive: true, force: true });
});

/** Runs a block in a process group of its own, so that a server can be ended with its shell. */
function shell(script, cwd) {
  const env = { ...process.env, PATH: bin + delimiter + process.env.PATH, no_proxy: '127.0.0.1' };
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

/** Output as the page shows it: `…` is any text, and columns may be of any width. */
function shownAs(text) {
  const literal = text.trim().replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
  return new RegExp(`^${literal.replace(/ +/g, ' +').replaceAll('…', '[^]*')}$`);
}

test("the onboarding page's commands do and print what it says", { timeout: 180_000 }, async () => {
  for (const each of [bin, folder]) mkdirSync(each);
  symlinkSync(BINARY, join(bin, 'rowfence'));
  const ports = { 3000: await freePort(), 8080: await freePort() };
  const page = readFileSync(join(ROOT, 'docs/onboarding.md'), 'utf8').replace(
    /\b(3000|8080)\b/g,
    (port) => ports[port],
  );
  const steps = [...page.matchAll(/^```sh\n([^`]+)```(?:\n\n```text\n([^`]+)```)?/gm)];
  expect(steps).toHaveLength(page.split('```sh').length - 1);
  expect(steps.filter(([, , shown]) => shown)).toHaveLength(page.split('```text').length - 1);

  let gateway;
  for (const [, script, shown] of steps) {
    if (script.startsWith('npm run fleet')) {
      await startServer(script, ROOT, 'The fleet server is at');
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

  const toolsOf = (file) => Object.keys(parse(readFileSync(join(folder, file), 'utf8')).tools);
  expect(toolsOf('draft.yaml')).toEqual(expect.arrayContaining(toolsOf('policy.yaml')));
});
