import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { addThreeRows, binding, onEachStore, StoreSite } from '../store/bindings/stores.ts';

const LOGIN = { issuer: 'https://login.example.com/', subject_claim: ['org_id', 'sub'], jwks: './jwks.json' };
const TWO_ISSUERS = { settings: { issuers: [{ local: true }, LOGIN] } };

const identity = (site, command, ...flags) => site.run('identity', command, '--actor', 'dana', ...flags);
const json = async (site, ...args) => JSON.parse(await site.ok('identity', ...args, '--json'));

onEachStore((create) => {
  test('enroll, revoke, list, history and verify tell one story', async () => {
    const site = await create();
    await site.enroll('acme', '*');
    const record = ['--tenant', 'Acme', '--redirect-uri', 'https://app.example.com/cb', '--expires', '2999-01-31'];
    await identity(
      site,
      'enroll',
      '--subject',
      'acme',
      '--stream',
      'b/=admin',
      '--stream',
      'a',
      '--stream',
      'a',
      ...record,
    );
    await identity(site, 'enroll', '--kind', 'role-grant', '--subject', 'b/', '--stream', 'c/=write');
    await site.add(binding('gone', 'x=read'));
    expect(await identity(site, 'revoke', '--subject', 'gone')).toMatchObject({ status: 0 });

    expect(await json(site, 'list')).toMatchObject([
      {
        kind: 'binding',
        issuer: 'local',
        subject: 'acme',
        actor: 'dana',
        streams: ['a=read', 'b/=admin'],
        tenant: 'Acme',
        redirect_uri: 'https://app.example.com/cb',
        expires: '2999-01-31T00:00:00.000Z',
      },
      { kind: 'role-grant', subject: 'b/', streams: ['c/=write'] },
    ]);
    const history = await json(site, 'history', '--subject', 'gone');
    expect(history).toMatchObject([
      { seq: 4, action: 'enroll' },
      { seq: 5, action: 'revoke', actor: 'dana' },
    ]);
    expect(await site.ok('identity', 'verify')).toBe(`Rows verified: 5\nHead: ${history[1].hash}\n`);
  });
});

describe('enroll', () => {
  const acme = ['--subject', 'acme'];
  const alpha = [...acme, '--stream', 'alpha'];
  const role = ['--kind', 'role-grant', '--subject'];

  test.each([
    [acme, '--stream: required'],
    [[...acme, '--stream', 'README.md', 'policy.yaml'], `write --stream '*'`],
    [[...alpha, '--subject', 'beta'], '--subject is given twice'],
    [[...alpha, '--expires', '2020-01-01'], '--expires: 2020-01-01T00:00:00.000Z has passed'],
    [[...alpha, '--redirect-uri', 'app.example.com'], '--redirect-uri: not an absolute URI'],
    [[...role, 'acmeCo/', '--stream', '*'], `--stream: a role grant cannot grant '*'`],
  ])('%j is refused by name and writes nothing', async (flags, message) => {
    const site = await StoreSite.create();
    expect(await identity(site, 'enroll', ...flags)).toMatchObject({
      status: 2,
      stderr: expect.stringContaining(message),
    });
    expect(readFileSync(site.file, 'utf8')).toBe('');
  });

  test('a subject of several claims is one subject in any spacing, also once its issuer is gone', async () => {
    const site = await StoreSite.create(TWO_ISSUERS);
    const typed = ['--issuer', LOGIN.issuer, '--subject', '[ "org_1", 7 ]'];
    await identity(site, 'enroll', ...typed, '--stream', 'alpha');
    expect(await json(site, 'list', ...typed)).toMatchObject([{ subject: '["org_1","7"]' }]);
    site.writeSettings({});
    expect(await identity(site, 'revoke', ...typed)).toMatchObject({ status: 0 });
    expect(await json(site, 'list')).toEqual([]);
  });
});

describe('revoke', () => {
  test('a subject that is unknown, revoked or expired exits 1, and --keep-binding does not bind it', async () => {
    const site = await StoreSite.create();
    await site.add(
      { ...binding('revoked'), action: 'revoke' },
      { ...binding('expired'), expires: '2020-01-01T00:00:00Z' },
    );
    for (const flags of [['unknown'], ['revoked', '--keep-binding'], ['expired', '--keep-binding']]) {
      const refused = { status: 1, stderr: expect.stringContaining('nothing was written') };
      expect(await identity(site, 'revoke', '--subject', ...flags)).toMatchObject(refused);
    }
    expect(await site.lines()).toHaveLength(2);
  });

  test('--keep-binding keeps the label and the expiry', async () => {
    const site = await StoreSite.create();
    const kept = { tenant: 'Acme', expires: '2999-01-01T00:00:00.000Z' };
    await site.add({ ...binding('acme', 'alpha=read'), ...kept }, binding('beta', 'beta=read'));
    await identity(site, 'revoke', '--subject', 'acme', '--keep-binding');
    expect(await json(site, 'list', '--subject', 'acme')).toMatchObject([{ ...kept, streams: [], actor: 'dana' }]);
  });
});

describe('verify', () => {
  test('--head passes while that row is there, and exits 1 once it is cut off', async () => {
    const site = await StoreSite.create();
    await addThreeRows(site);
    const { head } = await json(site, 'verify');
    await site.add(binding('late', 'late=read'));
    expect(await site.run('identity', 'verify', '--head', head)).toMatchObject({ status: 0 });
    await site.setLines((await site.lines()).slice(0, 2));
    const cut = { status: 1, stderr: expect.stringContaining('rows were cut from its end') };
    expect(await site.run('identity', 'verify', '--head', head)).toMatchObject(cut);
    expect(await site.run('identity', 'verify', '--head', '')).toMatchObject({ status: 2 });
  });

  test('damage is its answer "no", and a bad file to the other commands', async () => {
    const site = await StoreSite.create();
    await addThreeRows(site);
    await site.setLines((await site.lines()).slice(1));
    const { status, stdout } = await site.run('identity', 'verify', '--json');
    expect([status, JSON.parse(stdout)]).toEqual([1, { ok: false, problem: expect.stringContaining('row 1 belongs') }]);
    expect(await site.run('identity', 'list')).toMatchObject({ status: 2, stderr: expect.stringContaining('Restore') });
  });
});

test('export has one row a subject, and there and in a terminal text stays text', async () => {
  const site = await StoreSite.create();
  const awkward = { ...binding('auth0|1', '*=read'), tenant: '<b>`x`\\|\n\u001b[2J' };
  await site.add(binding('auth0|1', 'old=read'), awkward, binding('none'), { ...binding('gone'), action: 'revoke' });
  await site.add({ action: 'enroll', kind: 'role-grant', subject: 'a/', streams: ['b/=read', 'c=write'] });
  await site.ok('identity', 'export');
  const page = readFileSync(site.path('.rowfence', 'BINDINGS.md'), 'utf8');
  const rows = page.split('\n').filter((line) => line.startsWith('| `'));
  expect(
    rows.map((row) =>
      row
        .split(/(?<!\\)\|/)
        .slice(1, 5)
        .map((cell) => cell.trim()),
    ),
  ).toEqual([
    ['`auth0\\|1`', '`*=read`', '`local`', '`<b>\\u{60}x\\u{60}\\u{5c}\\|\\u{a}\\u{1b}[2J`'],
    ['`none`', 'none', '`local`', ''],
    ['`a/`', '`b/=read`, `c=write`', 'never', '`test`'],
  ]);
  expect(await site.ok('identity', 'list')).toContain('\\u{a}\\u{1b}[2J');
});
