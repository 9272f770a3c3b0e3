import { mkdirSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import { dirname } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { BINARY, Site } from '../support/site.ts';
import { sendJson, startUpstream } from '../support/upstream.ts';
import { steps } from './checkout.ts';
import { run, shellEnv } from './programs.ts';

let upstream;
let site;
let token;
let gateway;

beforeAll(async () => {
  upstream = await startUpstream((_request, response) => {
    response.setHeader('mcp-session-id', 'upstream-session');
    sendJson(response, { jsonrpc: '2.0', id: 1, result: {} });
  });
  site = await Site.create({ settings: { upstream: { url: upstream.url } } });
  mkdirSync(site.path('bin'));
  symlinkSync(BINARY, site.path('bin/rowfence'));
  [token, gateway] = await Promise.all([site.mint('acme'), site.serve(), site.enroll('acme', 'alpha')]);
});
afterAll(() => Promise.all([site.close(), upstream.close()]));

function follow(heading, env = {}) {
  const options = { cwd: site.dir, env: { ...shellEnv(site.path('bin'), dirname(process.execPath)), ...env } };
  return run(['sh', '-ec', steps('docs/maintenance.md', heading)[0]], options);
}

async function restart() {
  await gateway.stop();
  gateway = await site.serve();
}

async function call(method, session = undefined) {
  const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json', accept: 'application/json' };
  const response = await fetch(`${gateway.url}/mcp`, {
    method: 'POST',
    headers: { ...headers, ...(session && { 'mcp-session-id': session }) },
    body: JSON.stringify({ jsonrpc: '2.0', id: 1, method, params: {} }),
  });
  return { status: response.status, session: response.headers.get('mcp-session-id'), ...(await response.json()) };
}

test('a new seal key ends the sessions at the next start, and keeps the bindings', async () => {
  const { session } = await call('initialize');
  await follow('Rotating the seal key');
  expect(await call('ping', session)).toHaveProperty('result');
  await restart();
  expect((await call('ping', session)).status).toBe(404);
  expect(await call('ping', (await call('initialize')).session)).toHaveProperty('result');
});

test('a backup taken while serving restores bindings, ledger and sessions, and a later head exposes it', {
  timeout: 180_000,
}, async () => {
  const { session } = await call('initialize');
  const { ref } = (await call('unknown/method')).error.data.error;
  const head = (output) => /[\da-f]{64}/.exec(output)[0];
  const saved = head(await follow('Backup'));
  await site.enroll('later', 'beta');
  const later = head(await site.ok('identity', 'verify'));

  await gateway.stop();
  rmSync(site.path('.rowfence'), { recursive: true });
  await follow('Restore', { HEAD: saved });
  await restart();
  expect(await call('ping', session)).toHaveProperty('result');
  expect(await site.ok('why', ref)).toContain('unknown-method');

  rmSync(site.path('.rowfence'), { recursive: true });
  await expect(follow('Restore', { HEAD: later })).rejects.toMatchObject({ code: 1 });
});

test('the checks before an upgrade pass beside a running gateway, and change nothing', async () => {
  const bindings = () => readFileSync(site.path('.rowfence/bindings.jsonl'), 'utf8');
  const before = bindings();
  expect(await follow('Upgrade')).toContain('Nothing is missing.');
  expect(bindings()).toBe(before);
});
