import { expect, test } from 'vitest';
import { readRows, rowsInForce } from '../../gateway/store/bindings/read-rows.ts';
import { binding, onEachStore, StoreSite } from '../store/bindings/stores.ts';

const TENANTS = `# reviewed
- { subject: acme, streams: &own [alpha, "acmeCo/=admin"] }
- { subject: 007, tenant: no, streams: *own, expires: 2999-01-01 }
- { kind: role-grant, subject: acmeCo/, streams: [charlieCo/] }
`;

function apply(site, text, ...flags) {
  site.write('tenants.yaml', text);
  return site.run('identity', 'apply', 'tenants.yaml', '--actor', 'dana', ...flags);
}

async function inForce(site) {
  return Object.fromEntries(rowsInForce(await readRows(site.settings)).map((row) => [row.subject, row.streams]));
}

onEachStore((create) => {
  test('apply writes what differs, and nothing when nothing does, however the file was saved', async () => {
    const site = await create();
    await site.add(binding('acme', '*=read'), binding('other', 'beta=read'));
    expect(await apply(site, TENANTS)).toMatchObject({ status: 0, stdout: expect.stringContaining('Rows written: 3') });
    expect(await inForce(site)).toEqual({
      '007': ['acmeCo/=admin', 'alpha=read'],
      acme: ['acmeCo/=admin', 'alpha=read'],
      'acmeCo/': ['charlieCo/=read'],
      other: ['beta=read'],
    });
    const resaved = `\ufeff${TENANTS.replace('alpha, "acmeCo/=admin"', '"acmeCo/=admin", alpha=read')}`;
    expect((await apply(site, resaved.replaceAll('\n', '\r\n'))).stdout).toContain('Nothing was written');
    expect(await site.lines()).toHaveLength(5);
  });
});

test('--prune revokes what the file omits, and --dry-run only says so', async () => {
  const site = await StoreSite.create();
  const role = { action: 'enroll', kind: 'role-grant', subject: 'old/', streams: ['x=read'] };
  await site.add(binding('acme', '*=read'), binding('other', 'beta=read'), role, {
    ...binding('gone'),
    action: 'revoke',
  });
  const planned = JSON.parse((await apply(site, TENANTS, '--prune', '--dry-run', '--json')).stdout);
  expect(planned.changes.map(({ effect, subject }) => `${effect} ${subject}`)).toEqual([
    'change acme',
    'add 007',
    'add acmeCo/',
    'revoke other',
    'revoke old/',
  ]);
  expect(await site.lines()).toHaveLength(4);
  await apply(site, TENANTS, '--prune');
  expect(Object.keys(await inForce(site))).toEqual(['007', 'acme', 'acmeCo/']);
});

test('a change of label, expiry or redirect URI alone is a difference', async () => {
  const site = await StoreSite.create();
  const added = [{ tenant: 'A' }, { expires: '2999-01-01' }, { redirect_uri: 'https://app.example.com/' }];
  await site.add(...added.map((_, n) => binding(`s${n}`, 'a=read')));
  const { stdout } = await apply(
    site,
    added.map((more, n) => ({ subject: `s${n}`, streams: ['a'], ...more })),
  );
  expect(stdout).toContain('Rows written: 3');
});

test('every bad entry is named by its line, and nothing is written', async () => {
  const site = await StoreSite.create();
  const bad = [
    '- { subject: acme, streams: [beta] }',
    '- { subject: b, streams: [] }',
    '- { subject: c, streams: [a], expires: 30d }',
  ];
  const { status, stderr } = await apply(site, `${TENANTS}${bad.join('\n')}\n`);
  expect(status).toBe(2);
  expect(stderr.trim().split('\n')).toEqual([
    expect.stringMatching(/tenants.yaml:5: \[3\].subject: it is also on line 2/),
    expect.stringMatching(/tenants.yaml:6: \[4\].streams: required/),
    expect.stringMatching(/tenants.yaml:7: \[5\].expires: a duration would start anew/),
  ]);
  expect(await site.lines()).toEqual([]);
});

test('a file that is empty prunes nothing', async () => {
  const site = await StoreSite.create();
  await site.add(binding('acme', 'alpha=read'));
  expect(await apply(site, '# to do\n', '--prune')).toMatchObject({ status: 2 });
  expect(await site.lines()).toHaveLength(1);
});

test('an entry that ran out after it was applied holds nothing up, and a new one in the past is refused', async () => {
  const site = await StoreSite.create();
  await site.add({ ...binding('trial', 'a=read'), expires: '2020-01-01T00:00:00.000Z' });
  const entry = (subject) => `${TENANTS}- { subject: ${subject}, streams: [a], expires: 2020-01-01 }\n`;
  expect(await apply(site, entry('new'))).toMatchObject({
    status: 2,
    stderr: expect.stringMatching(/:5: .* has passed/),
  });
  expect((await apply(site, entry('trial'))).stdout).toContain('Rows written: 3');
});
