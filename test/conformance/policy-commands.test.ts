import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { scratch } from '../config/scratch.ts';
import { ROOT } from '../support/site.ts';

const { site, file } = scratch();
// These commands must work in a pull request's checkout, with no settings, keys or store.
site.write('rowfence.yaml', 'not: [valid');
const run = (...args) => site.run('policy', ...args);

const FLEET = join(ROOT, 'policies/fleet.yaml');
const fleet = readFileSync(FLEET, 'utf8');
const SHIPPED = readdirSync(join(ROOT, 'policies')).filter((name) => name.endsWith('.cases.yaml'));

describe('policy check', () => {
  test('warns with the line, and still exits 0', async () => {
    file('version: 1\nclasses: [a]\ntools:\n  t:\n    classes: [a]\n    shadow: true\n', 'p.yaml');
    const { status, stdout } = await run('check', 'p.yaml');
    expect(status).toBe(0);
    expect(stdout).toMatch(/^warning: p.yaml:6: tools.t.shadow: .*released.*\np.yaml is valid: 1 tool, 1 warning.\n$/);
    expect(JSON.parse((await run('check', 'p.yaml', '--json')).stdout)).toMatchObject({
      tools: 1,
      warnings: [{ line: 6, path: ['tools', 't', 'shadow'] }],
    });
  });

  test('lists every error with its fix, and exits 2', async () => {
    file('version: 1\nclasses: [cost]\ntools:\n  t:\n    classes: [costs]\n    shadwo: true\n', 'p.yaml');
    const { status, stdout, stderr } = await run('check', 'p.yaml');
    expect([status, stdout]).toEqual([2, '']);
    expect(stderr).toMatch(/p.yaml:5: .*did you mean "cost"\?\np.yaml:6: .*did you mean "shadow"\?/);
  });
});

describe('policy test', () => {
  test.each(SHIPPED)('passes the shipped %s', async (name) => {
    const cases = join(ROOT, 'policies', name);
    const { status, stdout } = await run('test', cases.replace('.cases', ''), cases);
    expect(stdout).toMatch(/^[1-9]\d* passed, 0 failed.$/m);
    expect(status).toBe(0);
  });

  test('says what each failed case got, and which tools have no case', async () => {
    const call = 'scope: stream-state, streams: [alpha], tool: fleet_show';
    const cases = [
      `- { name: own, ${call}, response: [{ stream: alpha }], expect: allow }`,
      `- { name: foreign, ${call}, response: [{ stream: beta }], expect: allow }`,
      `- { name: not denied, ${call}, expect: deny }`,
      `- { name: other cause, ${call}, arguments: { slug: beta }, expect: deny, cause: missing-class }`,
      `- { name: "typo\\e[2J", ${call}s, expect: deny }`,
    ];
    file(cases.join('\n'), 'c.yaml');
    const { status, stdout } = await run('test', FLEET, 'c.yaml');
    expect(status).toBe(1);
    expect(stdout.split('\n')).toEqual([
      'ok    own: allow',
      'FAIL  foreign',
      expect.stringMatching(/c.yaml:2: expected allow, got deny \(boundary-violation\) .*"\/0\/stream".*"beta"/),
      'FAIL  not denied',
      '      c.yaml:3: expected deny, got allow',
      'FAIL  other cause',
      expect.stringContaining('c.yaml:4: expected deny (missing-class), got deny (argument-outside-slice)'),
      'ok    typo\\u{1b}[2J: deny (undeclared)',
      '      note: the policy has no tool "fleet_shows"',
      '2 passed, 3 failed.',
      expect.stringMatching(/^No case covers: (?!.*fleet_show).*cost_show/),
      '',
    ]);
  });

  test('keeps names as typed, in a file as Windows saves it', async () => {
    const cases = [
      ['007', '007', 'allow'],
      ['007', '7', 'deny'],
      ['no', 'no', 'allow'],
      ['9007199254740993', '9007199254740993', 'allow'],
      ['9007199254740992', '9007199254740993', 'deny'],
    ].map(
      ([held, named, expected]) =>
        `- { name: n, scope: stream-state, streams: [${held}], tool: stream_detail, arguments: { slug: ${named} }, expect: ${expected} }`,
    );
    const { stdout } = await run('test', FLEET, file(`\ufeff${cases.join('\r\n')}\r\n`), '--json');
    expect(JSON.parse(stdout).cases.map(({ got }) => got.decision)).toEqual([
      'allow',
      'deny',
      'allow',
      'allow',
      'deny',
    ]);
  });

  test('refuses a bad cases file before it runs any', async () => {
    file('- { name: n, scope: cost, streams: [a//b], tool: t, expect: alow }', 'c.yaml');
    const { status, stdout, stderr } = await run('test', FLEET, 'c.yaml');
    expect([status, stdout]).toEqual([2, '']);
    expect(stderr).toMatch(/c.yaml:1: \[0\].streams\[0\].*\nc.yaml:1: \[0\].expect: .*did you mean "allow"/);
  });
});

describe('policy diff', () => {
  const wider = file(fleet.replace('  cost_show:\n', '  cost_show:\n    shadow: true\n'), 'wider.yaml');

  test('fails on a widening only when asked to', async () => {
    const asked = await run('diff', FLEET, wider, '--fail-on-widen', '--format', 'markdown');
    expect(asked.status).toBe(1);
    expect(asked.stdout).toMatch(
      /^### The policy is widened, in 1 way.\n\n#### Widens\n\n- `tool cost_show`: .*shadow/,
    );
    const { status, stdout } = await run('diff', FLEET, wider, '--json');
    expect(status).toBe(0);
    expect(JSON.parse(stdout)).toMatchObject({ widened: true, changes: [{ subject: 'tool cost_show' }] });
  });

  test('passes a narrowing', async () => {
    const { status, stdout } = await run('diff', wider, FLEET, '--fail-on-widen');
    expect([status, stdout]).toEqual([0, expect.stringMatching(/^Narrows:\n.*\n\nThe policy is not widened.\n$/)]);
  });

  test('sees no change in comments, line ends or a byte-order mark', async () => {
    const saved = file(`\ufeff# note\n${fleet}`.replaceAll('\n', '\r\n'));
    expect((await run('diff', FLEET, saved)).stdout).toBe('The two policies mean the same.\n');
  });

  test('exits 2 when a side does not load, so that it is never taken for a pass', async () => {
    expect(await run('diff', 'missing.yaml', FLEET, '--fail-on-widen')).toMatchObject({ status: 2, stdout: '' });
  });
});
