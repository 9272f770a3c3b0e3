import { execFileSync } from 'node:child_process';
import { symlinkSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { SecretFiles } from '../../gateway/identity/secret-files.ts';
import { scratch } from '../config/scratch.ts';
import { runs } from '../support/fuzz.ts';

// As on macOS and Windows, a file opens by any letter case of its name.
vi.mock('node:fs/promises', async (original) => {
  const real = await original();
  const folded = (path) => (path.includes('/secrets/') ? join(dirname(path), basename(path).toLowerCase()) : path);
  return {
    ...real,
    open: (path, flags) => real.open(folded(path), flags),
    realpath: (path) => real.realpath(folded(path)),
  };
});

const { site, file } = scratch();
const filesIn = (folder = 'secrets', pattern = '{name}') =>
  new SecretFiles({ folder: site.path(folder), file: pattern });
const read = (name, files = filesIn()) =>
  files.secretOf(name).catch(({ cause, detail }) => `${cause}: ${detail.reason}`);
file('own', 'secrets/alpha');
file('outside', 'secrets-old/alpha');

test.each([
  ['a final line feed', 'key\n', 'key'],
  ['CRLF and blank lines', 'key\r\n\r\n', 'key'],
  ['a byte-order mark', '\ufeffkey\r\n', 'key'],
  ['UTF-16', Buffer.from('\ufeffkey\r\n', 'utf16le'), 'key'],
  ['several lines', 'one\ntwo\n', 'one\ntwo'],
])('a file with %s is read', async (_, content, secret) => {
  file(content, 'secrets/saved');
  expect(await read('saved')).toBe(secret);
});

test.each([
  ['', /^credential-missing.*is empty/],
  ['\ufeff \r\n', /^credential-missing.*is empty/],
  ['a\0b', /^credential-unusable.*is not text/],
  [Buffer.from([0x61, 0xff]), /^credential-unusable.*is not text/],
  ['a'.repeat(16 * 1024 + 1), /^credential-unusable.*at most 16384 bytes/],
])('bad content %# is denied', async (content, denial) => {
  file(content, 'secrets/bad');
  expect(await read('bad')).toMatch(denial);
});

test('a folder, a pipe, a dead link and a loop are denied at once', async () => {
  file('nested', 'secrets/team/prod');
  execFileSync('mkfifo', [site.path('secrets/pipe')]);
  symlinkSync('gone', site.path('secrets/dead'));
  symlinkSync('loop', site.path('secrets/loop'));
  expect(await read('team/prod')).toBe('nested');
  for (const name of ['team', 'pipe']) expect(await read(name)).toContain('is not a plain file');
  for (const name of ['dead', 'alpha/x']) expect(await read(name)).toMatch(/^credential-missing/);
  expect(await read('loop')).toContain('ELOOP');
  expect(await read('alpha', filesIn('nowhere'))).toMatch(/^credential-missing/);
});

test("another letter case is another tenant's name", async () => {
  expect([await read('alpha'), await read('Alpha')]).toEqual(['own', expect.stringMatching(/^credential-missing/)]);
});

test('the folder may be a link, but no link leads out of it', async () => {
  symlinkSync('secrets', site.path('mounted'));
  symlinkSync('../secrets-old', site.path('secrets/old'));
  expect(await read('alpha', filesIn('mounted'))).toBe('own');
  expect(await read('old/alpha')).toContain('leads out of');
});

test('the rest of the path is kept', async () => {
  file('deep', 'tenants/t-alpha/alpha.key');
  expect(await read('alpha', filesIn('tenants', 't-{name}/{name}.key'))).toBe('deep');
});

test('no text but its own name reaches a file', async () => {
  const files = filesIn();
  const segment = fc.constantFrom(
    'alpha',
    'ALPHA',
    '..',
    '.',
    '',
    'secrets',
    'secrets-old',
    '*',
    'alpha\0',
    '..\\alpha',
  );
  await fc.assert(
    fc.asyncProperty(fc.array(segment, { minLength: 1, maxLength: 4 }), async (segments) => {
      const name = segments.join('/');
      expect(await read(name, files)).toMatch(name === 'alpha' ? /^own$/ : /^credential-missing/);
    }),
    runs(500),
  );
});
