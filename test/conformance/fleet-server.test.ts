import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { afterEach, beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { startFleet } from '../../fixtures/fleet/server.ts';
import { ROOT } from '../support/site.ts';

const ACME = ['acmeCo/prod/api', 'acmeCo/staging/api'];
const EVERY = ['alpha', 'beta', 'gamma', ...ACME, 'betaCo/billing', 'charlieCo/catalog'];

const slugs = ({ rows }) => rows.map((row) => row.stream);

describe('the fleet server, with no gateway', () => {
  let fleet;
  beforeEach(async () => {
    fleet = await startFleet();
  });
  afterEach(() => fleet.close());

  const send = (path, slice, method = 'GET') =>
    fetch(fleet.url + path, { method, headers: slice ? { 'x-stream-slice': JSON.stringify(slice) } : {} });
  const read = async (...args) => (await send(...args)).json();

  test.each([
    [undefined, EVERY],
    [['*'], EVERY],
    [[], []],
    [['beta'], ['beta']],
    [['acmeCo'], []],
    [
      ['acmeCo/', 'alpha'],
      ['alpha', ...ACME],
    ],
  ])('narrows by the slice %j', async (slice, expected) => {
    expect(slugs(await read('/fleet', slice))).toEqual(expected);
    expect(slugs(await read('/cost', slice))).toEqual(expected);
  });

  test('forgets to narrow while its switch is on', async () => {
    await send('/debug/leak', undefined, 'PUT');
    expect(slugs(await read('/fleet', ['alpha']))).toEqual(EVERY);
    await send('/debug/leak', undefined, 'DELETE');
    expect(slugs(await read('/fleet', ['alpha']))).toEqual(['alpha']);
  });

  test('pauses a stream in the slice, and does not find one outside it', async () => {
    expect((await send('/streams/beta/pause', ['acmeCo/'], 'POST')).status).toBe(404);
    await send('/streams/acmeCo%2Fprod%2Fapi/pause', ['acmeCo/'], 'POST');
    expect(await read('/streams/acmeCo%2Fprod%2Fapi')).toMatchObject({ slug: ACME[0], state: 'paused' });
    expect(await read('/streams/beta')).toMatchObject({ state: 'running' });
  });

  test.each([
    ['', { alpha: 200, gamma: 105 }],
    ['?group_by=model', { small: 305 }],
    ['?group_by=day', { '2026-01-01': 165, '2026-01-02': 140 }],
  ])('sums /spend%s', async (query, sums) => {
    const { rows } = await read(`/spend${query}`, ['alpha', 'gamma']);
    expect(Object.fromEntries(rows.map(({ bucket, cents }) => [bucket, cents]))).toEqual(sums);
  });

  test('exports CSV', async () => {
    expect(await (await send('/export', ['alpha'])).text()).toBe('stream,state,cents\nalpha,running,200\n');
  });

  test.each([
    ['/fleet', 'alpha'],
    ['/mcp', [1]],
    ['/spend?group_by=week', ['alpha']],
    ['/streams/%zz', ['alpha']],
  ])('answers 400 to %s with the slice %j', async (path, slice) => {
    expect((await send(path, slice)).status).toBe(400);
  });

  test.each([
    ['legacy', '2025-11-25'],
    ['auto', '2026-07-28'],
  ])('answers an MCP client in %s mode by event stream', async (mode, revision) => {
    let lastType;
    const client = new Client({ name: 'test', version: '1' }, { versionNegotiation: { mode } });
    const transport = new StreamableHTTPClientTransport(new URL('/mcp', fleet.url), {
      requestInit: { headers: { 'x-stream-slice': '["acmeCo/"]' } },
      async fetch(url, init) {
        const response = await fetch(url, init);
        if (init.method === 'POST') lastType = response.headers.get('content-type');
        return response;
      },
    });
    await client.connect(transport);
    onTestFinished(() => client.close());
    expect(client.getNegotiatedProtocolVersion()).toBe(revision);
    expect(slugs((await client.callTool({ name: 'fleet_show', arguments: {} })).structuredContent)).toEqual(ACME);
    expect(lastType).toBe('text/event-stream');
    expect(await client.callTool({ name: 'stream_detail', arguments: { slug: 'beta' } })).toMatchObject({
      isError: true,
      content: [{ text: 'no such stream: beta' }],
    });
  });
});

test('the fleet command serves where it says, and refuses a port in use', async () => {
  const command = ['--import', 'tsx', 'fixtures/fleet/main.ts'];
  const child = spawn(process.execPath, [...command, '--port', '0', '--leak'], { cwd: ROOT });
  onTestFinished(() => child.kill());
  const [url, port] = /http:\/\/127\.0\.0\.1:(\d+)/.exec(await once(child.stdout, 'data'));
  const response = await fetch(`${url}/fleet`, { headers: { 'x-stream-slice': '[]' } });
  expect(slugs(await response.json())).toEqual(EVERY);

  const second = spawnSync(process.execPath, [...command, '--port', port], { cwd: ROOT, encoding: 'utf8' });
  expect(second).toMatchObject({ status: 1, stderr: expect.stringContaining('Choose another --host or --port') });
});
