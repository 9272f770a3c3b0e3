import { rmSync } from 'node:fs';
import { decodeJwt } from 'jose';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { RESOURCE, Site } from '../support/site.ts';

const MINT = ['token', 'mint', '--subject', 'acme', '--scope', 'stream-state  cost'];

let site;
beforeAll(async () => {
  site = await Site.create();
});
afterAll(() => site.close());

/** Both ends are rounded outwards to whole seconds. */
function expectLifetime({ iat, exp }, seconds) {
  expect(exp - iat).toBeOneOf([seconds, seconds + 1]);
}

test('it prints the token and nothing else, good for an hour', async () => {
  const { status, stdout, stderr } = await site.run(...MINT);
  expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
  expect(stdout).toMatch(/^[\w-]+\.[\w-]+\.[\w-]+\n$/);
  const { iat, exp, ...claims } = decodeJwt(stdout.trim());
  expect(claims).toEqual({ iss: 'local', aud: RESOURCE, sub: 'acme', scope: 'stream-state cost' });
  expectLifetime({ iat, exp }, 3600);
});

test.each([
  ['90', 90],
  ['15M', 900],
  ['1d', 86_400],
])('--ttl %s lasts %i seconds', async (ttl, seconds) => {
  expectLifetime(decodeJwt(await site.mint('acme', 'cost', '--ttl', ttl)), seconds);
});

test.each([
  ['--ttl', '0s', 'from 1s to 1d'],
  ['--ttl', '25h', 'from 1s to 1d'],
  ['--ttl', 'soon', 'from 1s to 1d'],
  ['--scope-prefix', 'acmeCo', 'ends in "/"'],
  ['--scope-prefix', '', 'ends in "/"'],
  ['--subject', '', 'must not be empty'],
  ['--scope', 'stream-state', 'cost', 'too many arguments'],
])('%s "%s" is refused, and no token is printed', async (...row) => {
  const { status, stdout, stderr } = await site.run(...MINT, ...row.slice(0, -1));
  expect({ status, stdout }).toEqual({ status: 2, stdout: '' });
  expect(stderr).toContain(row.at(-1));
});

test('it warns when the gateway would not trust the token, and says what to do without a key', async () => {
  const issuers = [{ issuer: 'https://login.example.com/', subject_claim: 'sub' }];
  const other = await Site.create({ settings: { issuers } });
  onTestFinished(() => other.close());
  expect(await other.run(...MINT)).toMatchObject({ status: 0, stderr: expect.stringContaining('local: true') });
  rmSync(other.path('.rowfence/keys'), { recursive: true });
  expect(await other.run(...MINT)).toEqual({ status: 2, stdout: '', stderr: expect.stringContaining('rowfence init') });
});
