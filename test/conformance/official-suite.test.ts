import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { createProxyServer } from 'http-proxy-3';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { startConformanceServer } from '../../fixtures/conformance/server.ts';
import { ROOT, Site } from '../support/site.ts';

const SUITE = join(ROOT, 'node_modules/@modelcontextprotocol/conformance');
const PAGE = readFileSync(join(ROOT, 'docs/integrators.md'), 'utf8');

let site;
let direct;

beforeAll(async () => {
  site = await Site.create({ policy: readFileSync(join(ROOT, 'fixtures/conformance/policy.yaml'), 'utf8') });
  const server = await startConformanceServer();
  direct = await runSuite(server.url, 'direct').finally(() => server.close());
});
afterAll(() => site.close());

/** Runs every server scenario, and gives each check that has a verdict. */
async function runSuite(origin, name) {
  const args = ['server', '--url', `${origin}/mcp`, '--suite', 'all', '--output-dir', site.path(name)];
  await once(spawn(process.execPath, [join(SUITE, 'dist/index.js'), ...args], { stdio: 'ignore' }), 'close');
  return readdirSync(site.path(name)).flatMap((folder) => {
    const [, scenario] = /^server-(.+)-\d{4}-\d\d-\d\dT/.exec(folder);
    return JSON.parse(readFileSync(site.path(name, folder, 'checks.json'), 'utf8'))
      .filter(({ status }) => status !== 'INFO')
      .map(({ id, status, errorMessage }) => ({ scenario, id, status, errorMessage }));
  });
}

/** The suite cannot send a token, so it talks to this proxy, which adds one and changes nothing else. */
async function startTokenProxy() {
  const proxy = createProxyServer();
  const route = {};
  // An event stream can be idle for long, and the client waits for its headers.
  proxy.on('proxyRes', (_answer, _request, response) => setImmediate(() => response.flushHeaders()));
  const server = createServer((request, response) => proxy.web(request, response, route, () => response.destroy()));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    sendTo: (target, token) => Object.assign(route, { target, headers: { authorization: `Bearer ${token}` } }),
  };
}

const passes = ({ status }) => status === 'SUCCESS';

/** The cells of the docs' row for one way of running the suite. */
function documented(row) {
  return PAGE.match(new RegExp(`^\\| ${row} +\\| (\\d+) +\\| (\\d+) +\\|$`, 'm'))
    .slice(1)
    .map(Number);
}

function counted(checks) {
  const scenarios = new Set(checks.map(({ scenario }) => scenario));
  for (const check of checks) if (!passes(check)) scenarios.delete(check.scenario);
  return [scenarios.size, checks.filter(passes).length];
}

test('the fixture passes every server scenario of the official suite directly', () => {
  expect(direct.filter((check) => !passes(check))).toEqual([]);
  expect(counted(direct)).toEqual(documented('Directly'));
  expect(PAGE).toContain(JSON.parse(readFileSync(join(SUITE, 'package.json'), 'utf8')).version);
});

test('through the gateway, a tenant with one stream passes the same checks', async () => {
  const [server, proxy] = await Promise.all([startConformanceServer(), startTokenProxy()]);
  onTestFinished(() => server.close());
  site.writeSettings({ resource: `${proxy.url}/mcp`, upstream: { url: server.url } });
  await site.enroll('tenant', 'alpha');
  const [gateway, token] = await Promise.all([site.serve(), site.mint('tenant', 'conformance')]);
  proxy.sendTo(gateway.url, token);

  const fenced = await runSuite(proxy.url, 'fenced');

  expect(fenced).toEqual(direct);
  expect(counted(fenced)).toEqual(documented('Through the gateway'));
  expect([...server.slices]).toEqual(['["alpha"]']);
  // The suite provokes one refusal, by calling from a foreign origin.
  expect(gateway.log.filter(({ ref }) => ref).map(({ cause }) => cause)).toEqual(['origin-not-allowed']);
});
