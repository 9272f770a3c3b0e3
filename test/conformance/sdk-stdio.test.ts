import { StdioClientTransport as Stdio2 } from '@modelcontextprotocol/client/stdio';
import { StdioClientTransport as Stdio1 } from '@modelcontextprotocol/sdk/client/stdio.js';
import { ListRootsResultSchema } from '@modelcontextprotocol/sdk/types.js';
import { expect, onTestFinished, test, vi } from 'vitest';
import { CLIENTS } from '../support/sdk-clients.ts';
import { FOREIGN, OPEN, rows, useSdk } from '../support/sdk-rig.ts';
import { BINARY } from '../support/site.ts';

const rig = useSdk(
  { mcp: { roots: 'allow' }, tools: { narrowed: { classes: ['cost'] }, leaking: OPEN, asking: OPEN } },
  { serving: false },
);

function define(server, sdk) {
  server.registerTool('narrowed', {}, (context) => rows(...sdk.call(context).slice));
  server.registerTool('leaking', {}, () => rows('alpha', FOREIGN));
  server.registerTool('undeclared', {}, () => rows());
}

async function connectStdio(kind, ...flags) {
  const operator = CLIENTS[kind]();
  const Transport = kind === '1.x' ? Stdio1 : Stdio2;
  const args = [BINARY, 'stdio', ...flags];
  onTestFinished(() => operator.client.close());
  await operator.client.connect(
    new Transport({ command: process.execPath, args, cwd: rig.site.dir, stderr: 'ignore' }),
  );
  return operator;
}

test.each([
  ['1.x', '1.x with sessions and event streams', '2025-11-25'],
  ['2.x legacy', '1.x stateless with JSON', '2025-11-25'],
  ['2.x auto', '1.x with sessions and JSON', '2025-11-25'],
  ['2.x auto', '2.x of both eras with event streams', '2026-07-28'],
])('the %s stdio client has every class and row of a server on %s', async (kind, server, revision) => {
  rig.deploy(server, define);
  const { client, call } = await connectStdio(kind);
  expect((await client.listTools()).tools.map(({ name }) => name)).toEqual(['narrowed', 'leaking']);
  await expect(call('undeclared')).rejects.toMatchObject({ code: -31403 });
  expect(await call('narrowed')).toMatchObject(rows('*'));
  expect(await call('leaking')).toMatchObject(rows('alpha', FOREIGN));
  expect(rig.upstream.received.at(-1).headers['mcp-protocol-version']).toBe(revision);
});

test('--scope fences the operator like a tenant', async () => {
  rig.deploy('2.x of both eras with event streams', define);
  const { call } = await connectStdio('1.x', '--scope', 'acmeCo/');
  expect(await call('narrowed')).toMatchObject(rows('acmeCo/'));
  const { data } = await call('leaking').catch((error) => error);
  expect(await rig.site.ok('why', data.error.ref)).toContain('boundary-violation');
});

test('a session that the server has forgotten costs one call, and is then made anew', async () => {
  const { sessions } = rig.deploy('1.x with sessions and JSON', define);
  const { call } = await connectStdio('1.x');
  await call('narrowed');
  sessions.clear();
  await expect(call('narrowed')).rejects.toThrow('Session not found');
  expect(await call('narrowed')).toMatchObject(rows('*'));
});

test("the server's own requests and notifications reach a stdio client, and its session ends with it", async () => {
  const { sessions } = rig.deploy('1.x with sessions and event streams', (server) =>
    server.registerTool('asking', {}, async ({ sendRequest }) => {
      const { roots } = await sendRequest({ method: 'roots/list' }, ListRootsResultSchema);
      return { content: [{ type: 'text', text: roots[0].uri }] };
    }),
  );
  const { client, call, answer } = await connectStdio('1.x');
  answer('roots/list', () => ({ roots: [{ uri: 'file:///project' }] }));
  expect(await call('asking')).toMatchObject({ content: [{ text: 'file:///project' }] });

  const heard = [];
  client.fallbackNotificationHandler = async ({ method }) => void heard.push(method);
  await vi.waitUntil(() => rig.upstream.received.some(({ method }) => method === 'GET'), 10_000);
  await client.ping();
  const [{ server }] = sessions.values();
  server.sendToolListChanged();
  await vi.waitFor(() => expect(heard).toEqual(['notifications/tools/list_changed']), 10_000);

  await client.close();
  expect(sessions.size).toBe(0);
});
