import { realpathSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { ended, exists, hasHeard, PLAIN_POLICY, PLAIN_SERVER, said, useCommand } from '../support/command.ts';
import { until } from '../support/waiting.ts';

const rig = useCommand({
  policy: PLAIN_POLICY,
  bindings: [
    { subject: 'acme', tenant: 'acme', streams: ['alpha=write'] },
    { subject: 'colleague', tenant: 'acme', streams: ['alpha'] },
    { subject: 'other', streams: ['beta'] },
    { subject: 'third', streams: ['gamma'] },
    { subject: 'both', streams: ['alpha=write', 'beta'] },
    { subject: 'moving', streams: ['alpha', 'beta'] },
    { subject: 'option', streams: ['--inspect'] },
  ],
});
const command = [...PLAIN_SERVER, '{names}'];
const ERAS = ['session', 'stateless'];

test('a process gets its arguments as written, and PATH, HOME, "env" and the slice alone', async () => {
  rig.site.write('folders/alpha/.keep', '');
  const upstream = {
    command: [...PLAIN_SERVER, '/data/{name}', '$HOME; echo *'],
    env: { REGION: '${REGION}', FILE: '{name}.json' },
    cwd: 'folders/{name}',
  };
  const gateway = await rig.run(upstream, {}, { env: { REGION: 'north', HOME: '/nowhere', PRIVATE: 'ours' } });
  const { args, env, cwd } = await (await gateway.session()).whoami();
  expect(args).toEqual(['/data/alpha', '$HOME; echo *']);
  const own = { REGION: 'north', FILE: 'alpha.json', ROWFENCE_SLICE: '["alpha"]' };
  expect(env).toEqual({ PATH: process.env.PATH, HOME: '/nowhere', ...own });
  expect(cwd).toBe(realpathSync(rig.site.path('folders/alpha')));
  expect(gateway.rowOf(await gateway.hello('both')).cause).toBe('slice-not-sendable');
});

test('no process serves two callers, two sessions or two slices', async () => {
  const gateway = await rig.run({ command });
  const clients = await Promise.all([
    gateway.session(),
    gateway.session(),
    ...['acme', 'colleague', 'both'].map((as) => gateway.stateless(as)),
  ]);
  const scoped = { headers: { 'x-scope-stream': 'beta' } };
  const ask = () => Promise.all([...clients.map((each) => each.whoami()), clients[4].whoami(scoped)]);
  const first = await ask();
  expect(first.map(({ args }) => args.join())).toEqual(['alpha', 'alpha', 'alpha', 'alpha', 'alpha,beta', 'beta']);
  expect(new Set(first.map(({ pid }) => pid)).size).toBe(6);
  expect((await ask()).map(({ pid }) => pid)).toEqual(first.map(({ pid }) => pid));
  expect(await gateway.metric('rowfence_processes')).toBe(6);

  expect((await clients[0].call('whoami', {}, { as: 'colleague' })).status).toBe(404);
  expect(gateway.rowOf(await gateway.hello('option')).cause).toBe('slice-not-sendable');
  expect(said(await clients[2].call('change')).pid).toBe(first[2].pid);
  expect(gateway.rowOf(await clients[4].call('change'))).toMatchObject({ cause: 'slice-not-sendable' });
  const writable = await clients[4].call('change', {}, { headers: { 'x-scope-stream': 'alpha' } });
  expect(said(writable).args).toEqual(['alpha']);
});

test('a changed slice ends the process before the next message, and nothing of the old one leaves', async () => {
  const gateway = await rig.run({ command });
  const [session, stateless] = await Promise.all(ERAS.map((era) => gateway[era]('moving')));
  const before = await Promise.all([session.whoami(), stateless.whoami()]);
  const late = session.call('raw', { text: '' }, { _meta: { progressToken: 1 } });
  const chatter = await stateless.stream('chatter', {}, { _meta: { progressToken: 1 } });
  chatter.response.removeAllListeners('data').on('data', (chunk) => {
    chatter.tail = `${chatter.tail}${chunk}`.slice(-1000);
  });
  await hasHeard(session, 'raw');
  await rig.apply([{ subject: 'moving', streams: ['alpha'] }]);
  await chatter.ended;
  expect(gateway.rowOf({ text: chatter.tail }).cause).toBe('binding-changed');

  expect((await session.call('whoami')).status).toBe(404);
  expect(exists(before[0].pid)).toBe(false);
  expect((await late).json().result).toBeUndefined();
  expect((await stateless.whoami()).args).toEqual(['alpha']);
  expect(exists(before[1].pid)).toBe(false);
  expect((await (await gateway.session('moving')).whoami()).args).toEqual(['alpha']);
});

test("a process has its tenant's secret, which is not logged, and gets no message once that has changed", async () => {
  rig.site.write('secrets/alpha', 'first-key\n');
  const gateway = await rig.run({ command, env: { KEY: 'key={secret}' }, credential: { file: 'secrets/{name}' } });
  const [session, stateless] = await Promise.all(ERAS.map((era) => gateway[era]()));
  const before = await Promise.all([session.whoami(), stateless.whoami()]);
  expect(before.map(({ env }) => env.KEY)).toEqual(['key=first-key', 'key=first-key']);
  expect(gateway.rowOf(await gateway.hello('other')).cause).toBe('credential-missing');
  await session.call('complain', { text: 'refused KEY\n' });
  const logged = await until(() => gateway.said('a process wrote to stderr')[0]);
  expect(logged.line).toBe('refused key=[secret]');

  const underWay = await stateless.begin('hold');
  await hasHeard(stateless, 'hold');
  rig.site.write('secrets/alpha', 'second-key\n');
  await until(async () => (await stateless.whoami()).env.KEY === 'key=second-key', 200);
  expect((await session.call('whoami')).status).toBe(404);
  await ended(before[0].pid);
  expect(exists(before[1].pid)).toBe(true);
  underWay.destroy();
  await ended(before[1].pid);
});

describe('a message of the process', () => {
  test('finds its own request, whatever ids and tokens the clients of one caller share', async () => {
    const gateway = await rig.run({ command });
    const client = await gateway.stateless();
    const same = { id: 7, _meta: { progressToken: 'p' } };
    const abandoned = await client.begin('guarded', { value: { stream: 'foreign' } }, same);
    await hasHeard(client, 'guarded');
    abandoned.destroy();
    await hasHeard(client, 'notifications/cancelled');
    const calls = ['one', 'two'].map((value) => client.call('hold', { value }, same));
    await hasHeard(client, 'hold', 2);
    const guesses = [...Array(30).keys()].map((guess) =>
      client.call('guarded', { value: 'three' }, { _meta: { progress_token: guess } }),
    );
    await hasHeard(client, 'guarded', 31);
    const cancel = { jsonrpc: '2.0', method: 'notifications/cancelled', params: { requestId: 7 } };
    expect((await client.post(cancel)).status).toBe(400);
    const released = await client.call('release', { say: { stream: 'foreign' } });
    expect(released.text).not.toContain('foreign');
    const answers = (await Promise.all(calls)).map(({ events }) => events.map(({ data }) => JSON.parse(data)));
    expect(answers).toMatchObject(
      ['one', 'two'].map((value) => [
        { params: { progressToken: 'p', value } },
        { id: 7, result: { content: [{ text: `"${value}"` }] } },
      ]),
    );
    await Promise.all(guesses);
  });

  test('joins a call only if no call under other rules can have caused it', async () => {
    const gateway = await rig.run({ command });
    const client = await gateway.session();
    const standing = await client.listen();
    expect((await client.call('tell', { say: 'alone' })).text).toContain('"data":"alone"');

    const guarded = client.call('guarded', { value: 1 });
    await hasHeard(client, 'guarded');
    expect((await client.call('tell', { say: 'unsure' })).text).not.toContain('unsure');
    await until(() => standing.text.includes('unsure'));
    expect((await client.call('release', { say: { stream: 'foreign' } })).text).not.toContain('foreign');
    expect((await standing.ended).text).not.toContain('foreign');
    expect(said(await guarded)).toBe(1);
  });

  test('does not join a call while a cancelled one, or a task, may be at work under other rules', async () => {
    const gateway = await rig.run({ command });
    const [cancelling, starting] = await Promise.all([gateway.stateless(), gateway.stateless('other')]);
    const given = await cancelling.begin('guarded');
    await hasHeard(cancelling, 'guarded');
    given.destroy();
    await hasHeard(cancelling, 'notifications/cancelled');
    await starting.call('raw', { text: '{"id":ID,"result":{"resultType":"task","taskId":"t"}}\n' });
    for (const client of [cancelling, starting]) {
      const answer = await client.call('tell', { say: 'unsure' });
      expect([said(answer), answer.events]).toEqual(['told', []]);
    }
  });

  test('stays unseen if a look-up may have caused it', async () => {
    const gateway = await rig.run({ command });
    for (const era of ERAS) {
      const client = await gateway[era]();
      const standing = era === 'session' && (await client.listen());
      const own = await client.call('owned', { id: 'alpha' });
      expect(said(own).heard.slice(-2)).toEqual(['owner', 'owned']);
      const beside = client.call('hold', { value: 1 });
      await hasHeard(client, 'hold');
      const foreign = await client.call('owned', { id: 'beta' });
      await client.call('release');
      expect((await beside).text).not.toContain('looked up');
      expect(gateway.rowOf(foreign).cause).toBe('owner-not-held');
      if (standing) await client.end();
      expect(own.text + foreign.text + (standing && (await standing.ended).text)).not.toContain('looked up');
    }
  });

  test('keeps its numbers, and comes whole past blank lines, a byte-order mark and carriage returns', async () => {
    const gateway = await rig.run({ command });
    const client = await gateway.session();
    const text = '\ufeff\r\n\n{"method":"note","params":\r1.10}\r\n{"id":ID,\r"result":{"line":LINE}}\r\n';
    const params = `{"name":"raw",\r\n"arguments":{"n":\n9007199254740993.0,"s":"\u2028","text":${JSON.stringify(text)}}}`;
    const { events } = await client.post(
      `{"jsonrpc":"2.0","id":12345678901234567890,"method":"tools/call","params":${params}}`,
    );
    expect(events.map(({ data }) => data)).toEqual([
      '{"method":"note","params": 1.10} ',
      expect.stringMatching(/^\{"id":12345678901234567890, "result".*"n": ?9007199254740993\.0,"s":"\\u2028"/),
    ]);
  });

  test('is answered by the gateway if it asks what no client can be asked', async () => {
    const gateway = await rig.run({ command });
    const client = await gateway.stateless();
    const text = '{"id":"a","method":"ping"}\n{"id":"b","method":"roots/list"}\n{"id":ID,"result":{}}\n';
    expect((await client.call('raw', { text })).text).not.toContain('roots');
    const { heard } = await client.whoami();
    expect(heard.slice(2, 4)).toMatchObject([
      { id: 'a', result: {} },
      { id: 'b', error: { code: -32603 } },
    ]);
  });
});

test('a cancelled call ends at once and frees its process, and requests out of place get what HTTP gives', async () => {
  const gateway = await rig.run({ command, max_per_tenant: 1 });
  const client = await gateway.session();
  const call = client.call('hold', {}, { id: 'slow' });
  await hasHeard(client, 'hold');
  const cancel = { jsonrpc: '2.0', method: 'notifications/cancelled', params: { requestId: 'slow' } };
  expect((await client.post(cancel)).status).toBe(202);
  expect(await call).toMatchObject({ status: 200, events: [] });
  await hasHeard(client, 'notifications/cancelled');

  const next = await gateway.session();
  const claims = { scope: 'stream-state' };
  expect((await gateway.call('whoami', {}, { claims })).status).toBe(400);
  expect((await gateway.get('/mcp', { claims })).status).toBe(405);
  expect((await next.end()).status).toBe(200);
  expect((await next.call('whoami')).status).toBe(404);
});

test.each(['old', 'old-exits', 'old-silent'])(
  'a stateless client is sent back by a server that is %s',
  async (MODE) => {
    const limits = { upstream_timeout_ms: 6000 };
    const gateway = await rig.run({ command, env: { MODE } }, { limits });
    const client = await gateway.stateless();
    const _meta = { 'io.modelcontextprotocol/protocolVersion': '2026-07-28' };
    const answer = await client.post({ jsonrpc: '2.0', id: 1, method: 'server/discover', params: { _meta } });
    expect([answer.status, answer.json().id]).toEqual([400, 1]);
    if (MODE === 'old') expect((await client.call('whoami')).status).toBe(400);
    expect(await gateway.metric('rowfence_processes')).toBe(0);
  },
);

describe('the caps', () => {
  test("make the tenant's longest-idle process give way, and otherwise answer 429", async () => {
    const gateway = await rig.run({ command, max_per_tenant: 2, max_processes: 3 });
    const [first, second, others] = [await gateway.session(), await gateway.session(), await gateway.session('other')];
    const standing = await second.listen();
    const { pid } = await second.whoami();
    await first.whoami();
    const third = await gateway.session('colleague');
    expect(exists(pid)).toBe(false);
    expect((await standing.ended).complete).toBe(true);
    expect((await second.call('whoami')).status).toBe(404);

    const busy = [first, third].map((client) => client.call('hold', { value: 1 }));
    await Promise.all([first, third].map((client) => hasHeard(client, 'hold')));
    for (const as of ['acme', 'third']) {
      const refused = await gateway.hello(as);
      expect([refused.status, refused.headers['retry-after']]).toEqual([429, '1']);
      expect(refused.json()).toMatchObject({ id: 1, error: { data: { error: { class: 'rate-limited' } } } });
    }
    expect((await others.whoami()).args).toEqual(['beta']);
    await others.end();
    expect((await gateway.hello()).status).toBe(429);
    expect((await gateway.hello('third')).status).toBe(200);
    await Promise.all([first, third].map((client) => client.call('release')));
    expect((await Promise.all(busy)).map(said)).toEqual([1, 1]);
  });

  test('let no tenant keep others out with idle processes, and cost none its only session', async () => {
    const gateway = await rig.run({ command, max_processes: 2 });
    const [first, second] = [await gateway.session(), await gateway.session()];
    const { pid } = await (await gateway.stateless('other')).whoami();
    expect((await first.call('whoami')).status).toBe(404);
    await gateway.session('third');
    expect(exists(pid)).toBe(false);
    expect((await gateway.hello('other')).status).toBe(429);
    expect((await second.call('whoami')).status).toBe(200);
  });

  test('end a process that is idle, though its client listens, and not one that works', async () => {
    const gateway = await rig.run({ command, idle_ms: 2000 });
    const working = await gateway.stateless();
    const call = working.call('hold', { value: 'kept' });
    await hasHeard(working, 'hold');
    const idle = await gateway.session();
    const [standing, { pid }] = await Promise.all([idle.listen(), idle.whoami()]);
    await Promise.all([ended(pid), standing.ended]);
    expect((await idle.call('whoami')).status).toBe(404);
    await working.call('release');
    expect(said(await call)).toBe('kept');
  });
});
