import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { ended, exists, hasHeard, PLAIN_POLICY, PLAIN_SERVER, said, useCommand } from '../support/command.ts';
import { until } from '../support/waiting.ts';

const rig = useCommand({
  policy: PLAIN_POLICY,
  bindings: [
    { subject: 'acme', streams: ['alpha'] },
    { subject: 'other', streams: ['beta'] },
  ],
});
const command = PLAIN_SERVER;
const MEGABYTE = 1024 * 1024;

test('a process that fails ends its own calls at once, and no others', async () => {
  const gateway = await rig.run({ command }, { limits: { response_bytes: MEGABYTE } });
  const bystander = await gateway.session('other');
  const waiting = bystander.call('hold', { value: 'unharmed' });
  for (const [tool, given, reason] of [
    ['exit', {}, 'exited with 3'],
    ['close_stdout', {}, 'closed its stdout'],
    ['raw', { text: 'Proceed? ' }, 'not an MCP message'],
    ['raw', { text: '{"level":"info"}\n' }, 'not an MCP message'],
    ['raw', { text: '{"id":ID,"result":\n' }, 'cannot be read'],
    ['raw', { text: '{"id":0,"id":ID,"result":{}}\n' }, 'repeated'],
    ['raw', { text: '{"id":null,"error":{}}\n' }, 'no request id'],
    ['endless', {}, 'limits.response_bytes'],
  ]) {
    const client = await gateway.session();
    const sibling = client.call('hold');
    await hasHeard(client, 'hold');
    const { pid } = await client.whoami();
    for (const answer of [await client.call(tool, given), await sibling]) {
      expect(answer.text).toContain('upstream-error');
      expect(gateway.rowOf(answer).detail.reason).toContain(reason);
    }
    await until(() => !exists(pid));
    expect((await client.call('whoami')).status).toBe(404);
  }
  expect(gateway.said('a process failed')).toHaveLength(8);
  await bystander.call('release');
  expect(said(await waiting)).toBe('unharmed');
  await gateway.settled();
});

test('an answer that was written before the exit arrives, and a stateless caller gets another process', async () => {
  const gateway = await rig.run({ command });
  const client = await gateway.stateless();
  const { pid } = await client.whoami();
  expect(said(await client.call('last_words'))).toBe('goodbye');
  await until(() => gateway.said('a process failed').length > 0);
  expect((await client.whoami()).pid).not.toBe(pid);
  expect(said(await client.call('big', { bytes: 5 * MEGABYTE }))).toHaveLength(5 * MEGABYTE);
});

test('a call that runs out of time ends the process only if that hangs', async () => {
  const gateway = await rig.run({ command }, { limits: { upstream_timeout_ms: 4000 } });
  const [slow, frozen] = await Promise.all([gateway.session(), gateway.stateless()]);
  const before = await Promise.all([slow.whoami(), frozen.whoami()]);
  for (const answer of await Promise.all([slow.call('hold'), frozen.call('freeze')])) expect(answer.status).toBe(504);
  await ended(before[1].pid);
  expect((await slow.whoami()).pid).toBe(before[0].pid);
  expect((await frozen.whoami()).pid).not.toBe(before[1].pid);
});

test('a command that cannot start is named, and holds no place', async () => {
  const gateway = await rig.run({ command: ['./absent'], max_processes: 1 });
  const stateless = await gateway.stateless();
  for (const answer of [await gateway.hello(), await stateless.call('whoami'), await gateway.hello('other')]) {
    expect(answer.status).toBe(502);
    expect(gateway.rowOf(answer).detail.reason).toBe('the command "./absent" cannot start: ENOENT');
  }
  expect(gateway.said('a command cannot start')).toHaveLength(1);
});

test("a tenant's missing folder is not taken for a missing program", async () => {
  const gateway = await rig.run({ command: [process.execPath], cwd: 'absent/{name}' });
  expect(gateway.rowOf(await gateway.hello()).detail.reason).toMatch(/"cwd", .*absent\/alpha, does not exist$/);
});

describe('what is held for a process is bounded', () => {
  test('when it floods stderr', async () => {
    const gateway = await rig.run({ command });
    const client = await gateway.session();
    const startedAt = Date.now();
    await client.call('complain', { text: 'noise\n', again: true });
    const logged = () => gateway.said('a process wrote to stderr');
    await until(() => logged().some(({ dropped_bytes }) => dropped_bytes > 0));
    expect((await client.whoami()).written).toBeGreaterThan(0);
    expect(logged()[0]).toMatchObject({ tenant: 'acme', line: 'noise' });
    expect(logged().length).toBeLessThanOrEqual(50 * Math.ceil((Date.now() - startedAt) / 1000));
  });

  test('when it does not read stdin', async () => {
    const gateway = await rig.run({ command }, { limits: { request_bytes: MEGABYTE } });
    const client = await gateway.session();
    await client.call('deaf');
    const params = { progressToken: 1, progress: 1, message: 'x'.repeat(0.9 * MEGABYTE) };
    const tell = () => client.post({ jsonrpc: '2.0', method: 'notifications/progress', params });
    expect([(await tell()).status, (await tell()).status]).toEqual([202, 202]);
    expect(gateway.rowOf(await tell()).detail.reason).toBe('the process does not read its stdin');
    expect(await gateway.metric('rowfence_buffered_bytes')).toBeGreaterThan(MEGABYTE);
    await client.end();
    await gateway.settled();
  });

  test('when its caller does not read', async () => {
    const gateway = await rig.run({ command });
    const client = await gateway.session();
    const request = await client.begin('chatter', {}, { _meta: { progressToken: 1 } });
    request.on('response', () => {});
    const written = () => gateway.said('a process wrote to stderr').map(({ line }) => Number(line.split(' ')[1]));
    await until(() => written().length > 10 && written().at(-1) === written().at(-10));
    expect(written().at(-1)).toBeLessThan(32 * MEGABYTE);
    expect(await gateway.metric('rowfence_buffered_bytes')).toBeLessThan(MEGABYTE);
    request.destroy();
    await hasHeard(client, 'notifications/cancelled');
    await client.end();
    await gateway.settled();
  });

  test('by the budget, while a line has no end', async () => {
    const gateway = await rig.run({ command }, { limits: { buffered_bytes: 4 * MEGABYTE } });
    const answer = await (await gateway.session()).call('endless');
    expect(answer.status).toBe(503);
    await gateway.settled();
  });
});

describe('a process and its children end, though they ignore their stdin and SIGTERM,', () => {
  test.each([
    ['with the session', (_, client) => client.end()],
    ['when the parent exits', (_, client) => client.call('exit')],
    ['at shutdown', (gateway) => gateway.stop()],
    ['after the gateway is killed', (gateway) => gateway.stop('SIGKILL')],
  ])('%s', async (_, act) => {
    const gateway = await rig.run({ command });
    const client = await gateway.session();
    const pids = [(await client.whoami()).pid, said(await client.call('dig_in'))];
    await act(gateway, client);
    await Promise.all(pids.map(ended));
  });
});

test.skipIf(!existsSync('/proc/self/fd'))('processes that come and go leave no child or descriptor', async () => {
  const gateway = await rig.run({ command, max_per_tenant: 1 });
  const { pid } = gateway.child;
  const children = () => readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8');
  const descriptors = () => readdirSync(`/proc/${pid}/fd`).length;
  const round = async () => {
    await gateway.session();
    await (await gateway.session()).call('exit');
    await (await gateway.session()).end();
    await until(() => children() === '');
    await gateway.settled();
  };
  await round();
  const before = descriptors();
  await round();
  await round();
  await until(() => descriptors() <= before);
});
