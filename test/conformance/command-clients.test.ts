import { mkdirSync, realpathSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { ended, exists, FILESYSTEM_SERVER, OPEN, SCOPE, SDK_SERVER, said, useCommand } from '../support/command.ts';
import { CLIENTS, connectClient } from '../support/sdk-clients.ts';
import { until } from '../support/waiting.ts';

const TOOLS = ['whoami', 'count', 'wait', 'elicit', 'sample', 'announce', 'leak', 'read_text_file'];
const rig = useCommand({
  policy: { watch: ['stream'], tools: Object.fromEntries(TOOLS.map((name) => [name, OPEN])) },
  bindings: [
    { subject: 'acme', streams: ['alpha'] },
    { subject: 'other', streams: ['beta'] },
  ],
});

const connect = async (gateway, kind, as = 'acme') => connectClient(kind, gateway.url, await rig.token(as, SCOPE));

describe.each(Object.keys(CLIENTS))('the %s client', (kind) => {
  const era = kind === '2.x auto' ? 'modern' : 'legacy';

  test('has calls, progress, cancellation, elicitation, sampling and announcements from a stdio server', async () => {
    const gateway = await rig.run({ command: [...SDK_SERVER, '{name}'] });
    const { client, transport, call, answer, notifications } = await connect(gateway, kind);
    expect((await client.listTools()).tools.map(({ name }) => name)).toEqual(TOOLS.slice(0, -1));
    const { pid, ...who } = said(await call('whoami'));
    expect(who).toEqual({ args: ['alpha'], era, cancelled: 0 });

    const steps = [];
    await call('count', {}, { onprogress: ({ progress }) => steps.push(progress) });
    expect(steps).toEqual([1, 2, 3]);

    const giveUp = new AbortController();
    await expect(call('wait', {}, { signal: giveUp.signal, onprogress: () => giveUp.abort() })).rejects.toThrow();
    await until(async () => said(await call('whoami')).cancelled === 1);

    answer('elicitation/create', () => ({ action: 'accept', content: { colour: 'teal' } }));
    answer('sampling/createMessage', () => ({ role: 'assistant', model: 'm', content: { type: 'text', text: 'hi' } }));
    const [elicited, sampled] = await Promise.all([call('elicit'), call('sample')]);
    expect(said(elicited).content).toEqual({ colour: 'teal' });
    expect(said(sampled).content.text).toBe('hi');

    if (era === 'modern') await client.listen({ toolsListChanged: true });
    await call('announce');
    await until(() => notifications.some(({ method }) => method === 'notifications/tools/list_changed'));

    const denied = await call('leak').catch((error) => error);
    expect((await gateway.logged(denied.data.error.ref)).cause).toBe('boundary-violation');
    expect(said(await call('whoami')).pid).toBe(pid);
    expect(gateway.log.filter(({ cause }) => cause)).toHaveLength(1);

    if (era === 'legacy') await transport.terminateSession();
    else await gateway.stop();
    expect(exists(pid)).toBe(false);
  });

  test("reads its own folder from the filesystem server, which is of the older era, and not another tenant's", async () => {
    mkdirSync(rig.site.path('data'), { recursive: true });
    const data = realpathSync(rig.site.path('data'));
    for (const name of ['alpha', 'beta']) rig.site.write(`data/${name}/note.txt`, `of ${name}`);
    const gateway = await rig.run({ command: [...FILESYSTEM_SERVER, `${data}/{name}`] });
    const [acme, other] = await Promise.all([connect(gateway, kind), connect(gateway, kind, 'other')]);
    const read = ({ call }, name) => call('read_text_file', { path: `${data}/${name}/note.txt` });
    expect((await read(acme, 'alpha')).content[0].text).toBe('of alpha');
    expect((await read(other, 'beta')).content[0].text).toBe('of beta');
    expect((await read(acme, 'beta')).isError).toBe(true);
    if (era === 'modern') expect(acme.wire[0].status).toBe(400);
  });
});

test('a server of the stateless era alone tells an older client so, and keeps no process for it', async () => {
  const gateway = await rig.run({ command: SDK_SERVER, env: { LEGACY: 'reject' }, max_processes: 1 });
  const answer = await gateway.hello('other');
  expect(answer.json().error.code).toBe(-32022);
  expect(answer.headers['mcp-session-id']).toBeUndefined();
  const { pid } = said(await (await connect(gateway, '2.x auto')).call('whoami'));
  await gateway.stop();
  await ended(pid);
});
