import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { CLIENTS } from '../support/sdk-clients.ts';
import { expectNoLeak, FOREIGN, OPEN, rows, useSdk } from '../support/sdk-rig.ts';
import { modernOnly, SERVERS } from '../support/sdk-servers.ts';

const rig = useSdk({ tools: { narrowed: OPEN, leaking: OPEN, detail: OPEN, costs: { classes: ['cost'] } } });

function define(server, sdk) {
  server.registerTool('narrowed', {}, (context) => rows(...sdk.call(context).slice));
  server.registerTool('leaking', {}, () => rows('alpha', FOREIGN));
  server.registerTool('detail', { inputSchema: z.object({ slug: z.enum(['alpha', FOREIGN]) }) }, ({ slug }) =>
    rows(slug),
  );
  server.registerTool('costs', {}, () => rows());
  server.registerTool('undeclared', {}, () => rows());
}

describe.each(Object.keys(SERVERS))('a server on %s', (server) => {
  test.each(Object.keys(CLIENTS))('serves the %s client its own rows, before and after denials', async (kind) => {
    rig.deploy(server, define);
    const [acme, other] = await Promise.all([rig.connect(kind), rig.connect(kind, { as: 'other' })]);

    const { tools } = await acme.client.listTools();
    expect(tools.map(({ name }) => name)).toEqual(['narrowed', 'leaking', 'detail']);
    expect(tools[2].inputSchema.properties.slug.enum).toEqual(['alpha']);
    expect(await Promise.all([acme.call('narrowed'), other.call('narrowed')])).toMatchObject([
      rows('alpha'),
      rows(FOREIGN),
    ]);

    expect(await rig.causeOf(acme.call('costs'))).toBe('missing-class');
    expect(await rig.causeOf(acme.call('undeclared'))).toBe('undeclared');
    expect(await rig.causeOf(acme.call('detail', { slug: FOREIGN }))).toBe('argument-outside-slice');
    expect(await rig.causeOf(acme.call('leaking'))).toBe('boundary-violation');
    expect(await acme.call('detail', { slug: 'alpha' })).toMatchObject(rows('alpha'));

    const called = rig.forwarded('tools/call').map(({ params }) => params.name);
    expect(called).toEqual(['narrowed', 'narrowed', 'leaking', 'detail']);
    const modern = kind === '2.x auto' && server.includes('both eras');
    expect(rig.upstream.received.at(-1).headers['mcp-protocol-version']).toBe(modern ? '2026-07-28' : '2025-11-25');
    expectNoLeak(acme);
  });
});

test.each([
  ['2025-03-26', '2.x legacy', '1.x with sessions and event streams'],
  ['2025-03-26', '2.x legacy', '2.x of both eras with event streams'],
  ['2025-06-18', '2.x legacy', '1.x with sessions and event streams'],
  ['2025-06-18', '2.x legacy', '2.x of both eras with event streams'],
  ['2025-11-25', '2.x legacy', '2.x with sessions and event streams'],
  ['2026-07-28', '2.x auto', '2.x of both eras with event streams'],
])('revision %s is negotiated and fenced between the %s client and a server on %s', async (revision, kind, server) => {
  rig.deploy(server, define);
  const acme = await rig.connect(kind, { supportedProtocolVersions: [revision] });
  expect(acme.client.getNegotiatedProtocolVersion()).toBe(revision);
  expect(await rig.causeOf(acme.call('leaking'))).toBe('boundary-violation');
  expect(await acme.call('narrowed')).toMatchObject(rows('alpha'));
  expectNoLeak(acme);
});

test('a server that speaks only 2026-07-28 tells an older client so', async () => {
  rig.deploy(modernOnly, define);
  await expect(rig.connect('1.x')).rejects.toMatchObject({ code: 400, message: expect.stringContaining('2026-07-28') });
  expect(await (await rig.connect('2.x auto')).call('narrowed')).toMatchObject(rows('alpha'));
});

test('an argument that the client mirrors in an Mcp-Param header reaches a server that requires it', async () => {
  const inputSchema = z.object({ slug: z.string().meta({ 'x-mcp-header': 'Slug' }) });
  rig.deploy(modernOnly, (server) => server.registerTool('detail', { inputSchema }, ({ slug }) => rows(slug)));
  const acme = await rig.connect('2.x auto');
  await acme.client.listTools();
  expect(await acme.call('detail', { slug: 'alpha' })).toMatchObject(rows('alpha'));
  expect(rig.upstream.received.at(-1).headers['mcp-param-slug']).toBe('alpha');
});

test("a server's public cache hint reaches the client as private", async () => {
  rig.deploy(modernOnly, define, { cacheHints: { 'tools/list': { ttlMs: 60_000, cacheScope: 'public' } } });
  const acme = await rig.connect('2.x auto');
  await acme.client.listTools();
  expect(JSON.parse(acme.wire.at(-1).text).result).toMatchObject({ ttlMs: 60_000, cacheScope: 'private' });
});
