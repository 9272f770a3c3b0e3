import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import { LEAK_PATH, startFleet } from '../../fixtures/fleet/server.ts';
import { connectClient } from '../support/sdk-clients.ts';
import { ROOT, rowfence, Site } from '../support/site.ts';

let fleet;
let site;
let gateway;
let token;

beforeAll(async () => {
  fleet = await startFleet();
  const policy = readFileSync(join(ROOT, 'policies/fleet.yaml'), 'utf8');
  site = await Site.create({ settings: { upstream: { url: fleet.url } }, policy });
  await site.enroll('acme', 'alpha', 'acmeCo/prod/=write');
  [gateway, token] = await Promise.all([site.serve(), site.mint('acme')]);
});
afterEach(() => {
  fleet.leak = false;
});
afterAll(() => Promise.all([site.close(), fleet.close()]));

function send(route) {
  const [method, path] = route.split(' ');
  return fetch(gateway.url + path, { method, headers: { authorization: `Bearer ${token}` } });
}

async function causeOf(route) {
  const response = await send(route);
  expect(response.status).toBe(403);
  return (await gateway.logged((await response.json()).error.ref)).cause;
}

test("the fleet's policy passes its own cases", async () => {
  const { status, stdout, stderr } = await rowfence([
    'policy',
    'test',
    'policies/fleet.yaml',
    'policies/fleet.cases.yaml',
  ]);
  expect(status, stdout + stderr).toBe(0);
});

test.each([
  ['fleet_show', {}, 'GET /fleet'],
  ['stream_detail', { slug: 'alpha' }, 'GET /streams/alpha'],
  ['stream_pause', { slug: 'acmeCo/prod/api' }, 'POST /streams/acmeCo%2Fprod%2Fapi/pause'],
  ['cost_show', {}, 'GET /cost'],
  ['spend_window', {}, 'GET /spend'],
  ['spend_window', { group_by: 'day' }, 'GET /spend?group_by=day'],
  ['board_export', {}, 'GET /export'],
])('%s %j answers the same over MCP and %s', async (tool, args, route) => {
  const { content } = await (await connectClient('2.x auto', gateway.url, token)).call(tool, args);
  const response = await send(route);
  expect(response.status).toBe(200);
  expect(await response.text()).toBe(content[0].text);
  expect(content[0].text).not.toMatch(/beta|staging/);
});

test.each(['GET /fleet', 'GET /cost', 'GET /spend', 'GET /spend?group_by=stream'])(
  'a leak on %s is refused',
  async (route) => {
    fleet.leak = true;
    expect(await causeOf(route)).toBe('boundary-violation');
  },
);

test('a leak in the CSV export is not seen, as its policy warns', async () => {
  fleet.leak = true;
  expect(await (await send('GET /export')).text()).toContain('\nbeta,');
});

test('a missing stream is a denial, on a route and over MCP', async () => {
  expect(await causeOf('GET /streams/acmeCo%2Fprod%2Fgone')).toBe('not-found');
  const { call } = await connectClient('1.x', gateway.url, token);
  const { data } = await call('stream_detail', { slug: 'acmeCo/prod/gone' }).catch((error) => error);
  expect((await gateway.logged(data.error.ref)).cause).toBe('not-found');
});

test('a stream held for reading cannot be paused', async () => {
  expect(await causeOf('POST /streams/alpha/pause')).toBe('argument-outside-slice');
  expect(await (await send('GET /streams/alpha')).json()).toMatchObject({ state: 'running' });
});

test('the health route needs no token, and the leak switch is out of reach', async () => {
  expect(await (await fetch(`${gateway.url}/health`)).json()).toEqual({ ok: true });
  expect(await causeOf(`PUT ${LEAK_PATH}`)).toBe('undeclared');
  expect(fleet.leak).toBe(false);
});
