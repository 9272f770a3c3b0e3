import { posix } from 'node:path';
import { unescape as decode } from 'node:querystring';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { nameIn } from '../../../gateway/core/policy/like.ts';
import { runs } from '../../support/fuzz.ts';

const covers = (name) => ['alpha', 'acme/prod'].includes(name);

test.each([
  ['/data/{name}/*', '/data/alpha', 'alpha'],
  ['/data/{name}/*', '/data/alpha/', 'alpha'],
  ['/data/{name}/*', '/data/alpha/a b/[c] 100%.txt', 'alpha'],
  ['/data/{name}/*', '/data/alpha/..a/b../...', 'alpha'],
  ['/data/{name}/*', '/data/alphabet/x', 'alphabet'],
  ['/data/{name}/*', '/data//alpha', undefined],
  ['/data/{name}/*', '/data/', undefined],
  ['/data/{name}/*', 'alpha', undefined],
  ['/data/{name}/*', '/DATA/alpha', undefined],
  ...[
    '..',
    '.',
    '%2e%2E',
    '%252e%252e',
    '%25252525252e',
    '..;x',
    '.. ',
    '．．',
    'a\\b',
    'a%5Cb',
    'a\0',
    'a%0a',
    'a%2f..',
  ].map((rest) => ['/data/{name}/*', `/data/alpha/${rest}/beta`, undefined]),
  ['projects/{name}', 'projects/alpha', 'alpha'],
  ['projects/{name}', 'projects/alpha/x', undefined],
  ['projects/{+name}', 'projects/acme/prod', 'acme/prod'],
  ['db-{name}.sql', 'db-alpha.sql', 'alpha'],
  ['db-{name}.sql', 'db-alpha.sqlite', undefined],
  ['{+name}/files/*', 'acme/prod/files/a/files/b', 'acme/prod'],
  ['/data/{+name}/*', '/data/acme/prod/x y', 'acme/prod'],
  ['/data/{+name}/*', '/data/acme/test/x', 'acme'],
])('%s finds in %j the name %s', (like, value, name) => expect(nameIn(value, like, covers)).toBe(name));

test("no value that names a stream resolves outside that stream's folder, raw or decoded", () => {
  const piece = fc.constantFrom(...'/ / / . .. a beta %2e %2F %25 2e 2f \\ ; %'.split(' '), ' ');
  let fitting = 0;
  const property = fc.property(fc.array(piece, { maxLength: 8 }), (pieces) => {
    const value = `/data/alpha/${pieces.join('')}`;
    if (nameIn(value, '/data/{name}/*', covers) !== 'alpha') return;
    fitting++;
    for (const reading of [value, decode(value), decode(decode(value)), value.trim(), value.replace(/;[^/]*/g, '')]) {
      expect(`${posix.resolve(reading.replaceAll('\\', '/'))}/`).toMatch(/^\/data\/alpha\//);
    }
  });
  fc.assert(property, runs(5000));
  expect(fitting).toBeGreaterThan(500);
});
