import { chmodSync } from 'node:fs';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { expect, onTestFinished, test } from 'vitest';
import { ended, OPEN, PLAIN_POLICY, PLAIN_SERVER, SCOPE, SDK_SERVER, said, useCommand } from '../support/command.ts';
import { CLIENTS } from '../support/sdk-clients.ts';
import { BINARY } from '../support/site.ts';
import { startConsole } from '../tools/console/harness.ts';

const tools = { ...PLAIN_POLICY.tools, whoami: { ...OPEN, routes: ['GET /whoami'] }, leak: OPEN };
const rig = useCommand({
  policy: { watch: ['stream'], tools },
  bindings: [
    { subject: 'acme', streams: ['alpha=write'] },
    { subject: 'both', streams: ['alpha=write', 'beta'] },
  ],
});
const named = { command: [...PLAIN_SERVER, '{name}'] };
const run = (...args) => rig.site.run(...args);
const failure = (text) => ({ status: 2, stderr: expect.stringContaining(text) });

test('check names a command that cannot start, and serve refuses workers', async () => {
  rig.site.write('script', '#!/bin/sh\r\n');
  chmodSync(rig.site.path('script'), 0o755);
  const servers = [
    { command: ['no-such-program'] },
    { command: ['node server.js'] },
    { command: ['./policy.yaml'] },
    { command: ['./script'] },
    { command: ['sh'], cwd: 'nowhere' },
    { command: ['sh'], cwd: 'nowhere/{name}' },
  ].map((upstream, at) => ({ path: `/${at}`, policy: 'policy.yaml', upstream }));
  const gateway = { resource: 'https://tools.example.com', policy: undefined, upstream: undefined };
  rig.site.writeSettings({ ...gateway, issuers: [rig.issuer.entry], servers });
  const { status, stderr } = await run('check');
  expect(status).toBe(2);
  expect(stderr.trim().split('\n')).toEqual(
    [
      '/0: the command "no-such-program" cannot start: it is not on the PATH',
      'no shell splits it',
      'policy.yaml is missing, or may not be run',
      'asks for "/bin/sh\\r"',
      'nowhere, is no folder',
    ].map((text) => expect.stringContaining(text)),
  );
  rig.configure(named);
  expect((await run('check')).status).toBe(0);
  expect(await run('serve', '--workers', '2')).toMatchObject(failure('--workers above 1'));
});

test('a route is denied, and starts no process', async () => {
  const gateway = await rig.run(named);
  const row = gateway.rowOf(await gateway.get('/whoami', { claims: SCOPE }));
  expect(row).toMatchObject({ cause: 'undeclared', detail: { reason: expect.stringContaining('has no routes') } });
  expect(await gateway.metric('rowfence_processes')).toBe(0);
});

test('scaffold drafts from a process, and says which flag is missing or why the process failed', async () => {
  rig.configure(named);
  expect(await run('policy', 'scaffold')).toMatchObject(failure('Name one with --stream'));
  expect(await rig.site.ok('policy', 'scaffold', '--stream', 'alpha')).toContain('last_words:');
  rig.configure({ command: [process.execPath, '-e', 'console.error("no such folder"); process.exit(4)'] });
  expect(await run('policy', 'scaffold')).toMatchObject(failure('exited with 4. It said: no such folder'));
});

test('probe finds the tool that leaks, also in a server of the stateless era alone', async () => {
  rig.configure({ command: [...SDK_SERVER, '{name}'], env: { LEGACY: 'reject' } });
  const { status, stdout } = await run(...'probe --stream alpha --stream beta --tool leak --json'.split(' '));
  expect(JSON.parse(stdout).results).toMatchObject([{ verdict: 'leaks' }]);
  expect(status).toBe(1);
});

test('explain decides as serve does, and makes its look-ups in a process', async () => {
  rig.configure({ command: [...PLAIN_SERVER, '{names}'] });
  const explain = async (subject, tool, given = {}) => {
    const flags = ['--subject', subject, '--scope', 'stream-state', '--tool', tool, '--json'];
    return JSON.parse((await run('explain', ...flags, '--arguments', JSON.stringify(given))).stdout);
  };
  const explained = await Promise.all([
    explain('acme', 'change'),
    explain('both', 'change'),
    explain('acme', 'owned', { id: 'alpha' }),
    explain('acme', 'owned', { id: 'beta' }),
  ]);
  expect(explained).toMatchObject([
    { decision: 'allow', headers: { ROWFENCE_SLICE: '["alpha"]' } },
    { cause: 'slice-not-sendable', detail: { slug: 'beta' } },
    { decision: 'allow' },
    { cause: 'owner-not-held' },
  ]);
});

test.each(['2.x legacy', '2.x auto'])('stdio serves the %s client once it has a stream', async (kind) => {
  rig.configure({ command: [...SDK_SERVER, '{name}'], idle_ms: 1 });
  if (kind === '2.x auto') expect(await run('stdio')).toMatchObject(failure('Name one with --stream'));
  const { client, call } = CLIENTS[kind]();
  onTestFinished(() => client.close());
  const args = [BINARY, 'stdio', '--stream', 'alpha'];
  await client.connect(new StdioClientTransport({ command: process.execPath, args, cwd: rig.site.dir }));
  const who = said(await call('whoami'));
  expect(who).toMatchObject({ args: ['alpha'], era: kind === '2.x auto' ? 'modern' : 'legacy' });
  expect(said(await call('whoami')).pid).toBe(who.pid);
  await client.close();
  await ended(who.pid);
});

test("the console's Try page calls a process for the chosen stream", async () => {
  rig.configure(named);
  const running = await startConsole(rig.site);
  expect((await running.get('tools', { scope: 'alpha' })).offered[0].name).toBe('whoami');
  const { verdict, answer } = (await running.call({ scope: 'alpha', tool: 'whoami' })).json;
  expect([verdict, said(JSON.parse(answer.text).result).args]).toEqual(['passed', ['alpha']]);
  const { finding } = (await running.call({ tool: 'whoami' })).json;
  expect(finding.detail.reason).toContain('narrow the caller to a stream');
});
