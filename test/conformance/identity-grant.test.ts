import { rmSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { readRows } from '../../gateway/store/bindings/read-rows.ts';
import { binding, onEachStore, StoreSite } from '../store/bindings/stores.ts';
import { startUpstream } from '../support/upstream.ts';

const range = (count, make) => Array.from({ length: count }, (_, n) => make(n));

function identity(site, command, subject, streams = [], ...flags) {
  const named = streams.flatMap((stream) => ['--stream', stream]);
  return site.run('identity', command, '--actor', 'dana', '--subject', subject, ...named, ...flags);
}

async function json(...asked) {
  const { status, stdout } = await identity(...asked, '--json');
  return { status, ...JSON.parse(stdout) };
}

onEachStore((create) => {
  test('commands that run at once lose nothing, and none undoes a revoke', async () => {
    const site = await create();
    const kept = { tenant: 'Acme', expires: '2999-01-01T00:00:00.000Z', redirect_uri: 'https://app.example.com/' };
    await site.add({ ...binding('acme', 'old0=read', 'old1=read', 'stays=admin'), ...kept }, binding('gone', 'a=read'));
    const [first] = await Promise.all([
      Promise.all(range(3, (n) => identity(site, 'enroll', 'fresh', [`s${n}`], '--new'))),
      ...range(3, (n) => identity(site, 'grant', 'acme', [`new${n}=write`])),
      ...range(2, (n) => identity(site, 'ungrant', 'acme', [`old${n}`])),
      identity(site, 'revoke', 'gone'),
      ...range(2, (n) => identity(site, 'grant', 'gone', [`late${n}`])),
    ]);
    expect(first.map(({ status }) => status).sort()).toEqual([0, 1, 1]);
    const rows = await readRows(site.settings);
    const latest = (name) => rows.findLast(({ subject }) => subject === name);
    expect(latest('acme')).toMatchObject({ ...kept, streams: [...range(3, (n) => `new${n}=write`), 'stays=admin'] });
    expect(latest('gone').action).toBe('revoke');
    expect(rows.filter(({ subject }) => subject === 'fresh')).toHaveLength(1);
  });
});

test('a subject that is unbound, revoked or expired is not amended, and only the first is new', async () => {
  const site = await StoreSite.create();
  const expired = { ...binding('expired', 'a=read'), expires: '2020-01-01T00:00:00Z' };
  await site.add({ ...binding('revoked'), action: 'revoke' }, expired);
  const outcomes = await Promise.all([
    json(site, 'grant', 'unbound', ['a']),
    json(site, 'grant', 'revoked', ['a']),
    json(site, 'ungrant', 'expired', ['a']),
    json(site, 'revoke', 'revoked', []),
    json(site, 'enroll', 'revoked', ['a'], '--new'),
    json(site, 'enroll', 'expired', ['a'], '--new'),
  ]);
  const problem = expect.stringContaining('nothing was written');
  for (const outcome of outcomes) expect(outcome).toEqual({ status: 1, written: 0, row: null, warnings: [], problem });
  expect(await site.lines()).toHaveLength(2);
});

test('--json gives the row as history has it, and a command that changes nothing writes none', async () => {
  const site = await StoreSite.create();
  const outcomes = [
    await json(site, 'enroll', 'acme', ['a=write']),
    await json(site, 'grant', 'acme', ['a=write']),
    await json(site, 'ungrant', 'acme', ['a']),
    await json(site, 'revoke', 'acme', []),
  ];
  const [enrolled, emptied, revoked] = JSON.parse(await site.ok('identity', 'history', '--json'));
  expect(outcomes.map(({ status, written, row }) => [status, written, row])).toEqual([
    [0, 1, enrolled],
    [0, 0, enrolled],
    [0, 1, emptied],
    [0, 1, revoked],
  ]);
  expect(emptied).toMatchObject({ action: 'clear', streams: [] });
  expect(JSON.parse(await site.ok('identity', 'export', '--json')).path).toMatch(/BINDINGS\.md$/);
});

test('what cannot be granted is refused by its flag, and what is still held is said', async () => {
  const site = await StoreSite.create();
  await site.add(binding('acme', 'a/=write', 'a/b=admin'));
  const outcomes = await Promise.all([
    identity(site, 'grant', 'acme', ['*']),
    identity(site, 'grant', 'acme', []),
    identity(site, 'ungrant', 'acme', ['a/=write']),
    identity(site, 'ungrant', 'acme', ['a/c']),
  ]);
  expect(outcomes.map(({ status, stderr }) => `${status} ${stderr}`)).toEqual([
    expect.stringMatching(/^2 .*--stream: '\*' is every row and stands alone/),
    expect.stringMatching(/^2 .*--stream: required/),
    expect.stringMatching(/^2 .*--stream: a\/ is taken away whole/),
    expect.stringMatching(/^0 warning: a\/c is still held at write/),
  ]);
  expect(await site.lines()).toHaveLength(1);
});

test('enroll, grant, apply and check warn of exactly the slices that serve cannot send', async () => {
  const upstream = await startUpstream();
  onTestFinished(() => upstream.close());
  const policy = { tools: { list: { classes: ['cost'], routes: ['GET /list'] } } };
  const site = await StoreSite.create({ settings: { upstream: { url: upstream.url } }, policy });
  // As a JSON array these take 7,993 bytes, so a name of four letters fits beside them and one of five does not.
  const most = range(888, (n) => `n${10_000 + n}`);
  const tooLarge = (subject) => [
    expect.stringMatching(new RegExp(`^binding ${subject} .*more than 8000 bytes.*slice-not-sendable: list`)),
  ];
  expect((await json(site, 'enroll', 'fits', [...most, 'four'])).warnings).toEqual([]);
  expect((await identity(site, 'enroll', 'over', [...most, 'fives'])).stderr).toMatch(/^warning: .*slice-not-sendable/);
  const [gateway, fits, over] = await Promise.all([site.serve(), site.mint('fits'), site.mint('over')]);
  expect((await gateway.get('/list', { token: fits })).status).toBe(200);
  expect(await gateway.cause(await gateway.get('/list', { token: over }))).toBe('slice-not-sendable');
  expect(JSON.parse(await site.ok('check', '--json')).warnings).toEqual(tooLarge('over'));
  expect((await json(site, 'grant', 'fits', ['x'])).warnings).toEqual(tooLarge('fits'));

  await site.add(binding('admin', 'org/=admin'));
  site.write('roles.yaml', [{ kind: 'role-grant', subject: 'org/', streams: [...most, 'four'] }]);
  const planned = await site.ok('identity', 'apply', 'roles.yaml', '--actor', 'dana', '--dry-run', '--json');
  expect(JSON.parse(planned).warnings).toEqual(tooLarge('admin'));
});

test('each of several servers is asked, and a policy that cannot be read stops no grant', async () => {
  const upstream = { url: 'http://upstream.invalid' };
  const servers = ['one', 'many', 'lost'].map((name) => ({ path: `/${name}`, policy: `${name}.yaml`, upstream }));
  const settings = { resource: 'https://tools.example.com', upstream: undefined, policy: undefined, servers };
  const site = await StoreSite.create({ settings });
  const tools = { save: { classes: ['a'], needs: 'write', rows: 'upstream', slice: { format: 'single' } } };
  site.write('one.yaml', { version: 1, classes: ['a'], tools });
  site.write('many.yaml', { version: 1, classes: ['a'] });
  rmSync(site.path('policy.yaml'));
  const { status, written, warnings } = await json(site, 'enroll', 'acme', ['a=write', 'b=write']);
  expect([status, written, ...warnings]).toEqual([
    0,
    1,
    expect.stringMatching(/cannot be sent to \/one: format "single" .*: save\. /),
    expect.stringMatching(/sent to \/lost is not known.*lost\.yaml/),
  ]);
});

test('in front of a command, the warning is of what the process cannot be started for', async () => {
  const write = { classes: ['cost'], needs: 'write' };
  const policy = { tools: { named: write, blind: { ...write, rows: 'upstream' } } };
  const site = await StoreSite.create({ settings: { upstream: { command: ['server', '{names}'] } }, policy });
  expect((await json(site, 'enroll', 'acme', ['a=write', 'b'])).warnings).toEqual([
    expect.stringMatching(/does not hold it at "write" \(b\).*slice-not-sendable: blind\. /),
  ]);
});
