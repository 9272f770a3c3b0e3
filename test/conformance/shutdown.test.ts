import { once } from 'node:events';
import { Agent } from 'node:http';
import { beforeAll, expect, test } from 'vitest';
import { WebSocket, WebSocketServer } from 'ws';
import { event, rpc, startEvents } from '../support/messages.ts';
import { useRig } from '../support/rig.ts';
import { threeTenants } from '../support/tenants.ts';
import { sendJson } from '../support/upstream.ts';
import { closeOf, until } from '../support/waiting.ts';

/** Longer than a test may run, so a shutdown that waits it out fails the test. */
const ENDLESS = { shutdown_grace_ms: 600_000 };
const NOTE = { jsonrpc: '2.0', method: 'notifications/message', params: { data: 'hello' } };

const rig = useRig(threeTenants({ policy: { passthrough: [{ route: 'GET /open', access: 'public' }] } }));
beforeAll(async () => {
  new WebSocketServer({ server: rig.upstream.server });
});

async function begin(gateway, method, path, options) {
  const held = rig.hold();
  const calling = gateway.send(method, path, options);
  return { calling, response: await held };
}

test.each(['1', '2'])('SIGTERM with --workers %s fails readiness, ends streams and finishes calls', async (workers) => {
  const gateway = await rig.serve(ENDLESS, { args: ['--workers', workers] });
  const agent = new Agent({ keepAlive: true });
  rig.upstream.answer = (_request, response) => startEvents(response).write(event(NOTE));
  const streams = await Promise.all(['/mcp', '/rows', '/open'].map((path) => gateway.stream('GET', path)));
  const socket = new WebSocket(`${gateway.url}/open`);
  await once(socket, 'open');
  const plain = await begin(gateway, 'GET', '/rows', { agent });
  const leaky = await begin(gateway, 'GET', '/cost');
  const lateStream = await begin(gateway, 'GET', '/rows');
  const tool = await begin(gateway, 'POST', '/mcp', { body: rpc('tools/call', { name: 'rows' }) });
  startEvents(tool.response).write(event(NOTE));
  // More than get a row each, so that the rest are in memory only until the ledger is closed.
  const anonymous = () => Promise.all(Array.from({ length: 50 }, () => gateway.get('/rows', { as: null })));
  for (let round = 0; workers === '1' && round < 6; round++) await anonymous();

  const socketClosed = once(socket, 'close');
  gateway.child.kill('SIGTERM');
  const ended = await Promise.all(streams.map((stream) => stream.ended));
  await socketClosed;
  // The gateway cannot know where an event that it does not read ends.
  expect(ended.map(({ complete }) => complete)).toEqual([true, true, false]);
  expect(await gateway.ready()).toEqual([503, 'draining: the gateway is shutting down\n']);
  expect((await fetch(`${gateway.admin}/healthz`)).status).toBe(200);
  await until(() =>
    gateway.get('/nothing').then(
      () => false,
      ({ code }) => code === 'ECONNREFUSED',
    ),
  );
  gateway.child.kill('SIGINT');

  sendJson(plain.response, { stream: 'alpha' });
  sendJson(leaky.response, { stream: 'beta' });
  startEvents(lateStream.response);
  tool.response.end(event({ jsonrpc: '2.0', id: 1, result: { content: [] } }));
  expect(await plain.calling).toMatchObject({ text: '{"stream":"alpha"}', headers: { connection: 'close' } });
  expect((await tool.calling).text).toContain('"result"');
  expect((await lateStream.calling).complete).toBe(true);
  const { ref } = JSON.parse((await leaky.calling).text).error;

  expect(await gateway.exited).toBe(0);
  expect(gateway.log.find((line) => line.ref === ref).cause).toBe('boundary-violation');
  expect(gateway.events.map((line) => JSON.parse(line).msg)).toEqual(['listening', 'shutting down']);
  const ledger = await rig.site.ok('ledger', 'list', '--json');
  expect(ledger).toContain(ref);
  if (workers === '1') expect(ledger).toContain('"summary"');
});

test('a call that outlasts the grace period is cut off and logged, and the status is still 0', async () => {
  const gateway = await rig.serve({ shutdown_grace_ms: 4000 });
  const { calling, response } = await begin(gateway, 'GET', '/rows');
  const failure = calling.catch(({ code }) => code);
  const halfSent = gateway.raw();
  halfSent.socket.write('GET /ro');
  expect(await gateway.stop('SIGINT')).toBe(0);
  expect(await failure).toBe('ECONNRESET');
  await Promise.all([closeOf(response), halfSent.closed]);
  expect(gateway.log).toMatchObject([{ path: '/rows', status: 499 }]);
});

test('a blocked stdout does not hold up the exit', async () => {
  const gateway = await rig.serve(ENDLESS);
  gateway.child.stdout.removeAllListeners('data').pause();
  const headers = await rig.bearer('s'.repeat(11_000));
  const calls = Array.from({ length: 60 }, () => gateway.get('/rows', { as: null, headers }));
  for (const { status } of await Promise.all(calls)) expect(status).toBe(403);
  gateway.child.kill('SIGTERM');
  expect(await once(gateway.child, 'exit')).toEqual([0, null]);
  gateway.child.stdout.destroy();
});
