import fc from 'fast-check';
import { expect, test } from 'vitest';
import { secretOwner, withSecret } from '../../gateway/core/credential.ts';
import { Denial } from '../../gateway/core/denial.ts';
import { runs } from '../support/fuzz.ts';
import { principalOf, rulebookOf } from '../support/rules.ts';

const rulebook = rulebookOf({});
const PLACE = { header: 'x-api-key', template: 'Key {secret}' };

function permitOf(grants, needs = 'read', sliceHeader = 'x-stream-slice') {
  const decision = { uses: [{ rule: { needs } }], headers: new Map([[sliceHeader, '[]']]) };
  return { principal: principalOf(rulebook, ...grants), decision };
}

test.each([
  [['alpha'], 'read', 'alpha'],
  [['acmeCo/prod=admin'], 'write', 'acmeCo/prod'],
  [['alpha'], 'write', 'empty-slice'],
  [['alpha=write'], 'admin', 'empty-slice'],
  [[], 'read', 'empty-slice'],
  [['alpha=write', 'beta'], 'write', 'credential-ambiguous'],
  [['acmeCo/'], 'read', 'credential-ambiguous'],
  [['acmeCo/', 'acmeCo/prod=write'], 'write', 'credential-ambiguous'],
  [['*'], 'read', 'credential-ambiguous'],
  [['..data/beta'], 'read', 'credential-missing'],
  [['acmeCo/.env'], 'read', 'credential-missing'],
])('a holder of %j who needs %s comes to %s', (grants, needs, expected) => {
  const owner = secretOwner(permitOf(grants, needs));
  expect(owner.cause ?? owner).toBe(expected);
});

test('a secret is never that of a stream which the caller may not use for the call, nor one of several', () => {
  const capability = fc.constantFrom('read', 'write', 'admin');
  const grant = fc.tuple(fc.constantFrom('a', 'A', 'a/b', 'a/', 'a/c', '*'), capability).map((each) => each.join('='));
  fc.assert(
    fc.property(fc.array(grant, { maxLength: 3 }), capability, (grants, needs) => {
      const permit = permitOf(grants, needs);
      const owner = secretOwner(permit);
      if (owner instanceof Denial) return;
      const { slice } = permit.principal;
      expect(slice.covers(owner, needs)).toBe(true);
      expect(['a', 'A', 'a/b', 'a/c', 'z'].filter((name) => slice.covers(name, 'read'))).toEqual([owner]);
    }),
    runs(1000),
  );
});

test('a secret replaces every spelling of its header, and goes in as it is', () => {
  const headers = { 'x-api-key': 'shared', x_api_key: 'forwarded', accept: '*/*' };
  expect(withSecret(headers, permitOf(['a']), PLACE, '$& {secret}')).toEqual({
    accept: '*/*',
    'x-api-key': 'Key $& {secret}',
  });
});

test('a request that was given no secret is not sent', () => {
  expect(() => withSecret({ 'x-api-key': 'shared' }, permitOf(['a']), PLACE)).toThrow('no secret');
});

test.each([
  ['a\r\nb: c', 'x-stream-slice'],
  [' a', 'x-stream-slice'],
  ['a ', 'x-stream-slice'],
  ['é', 'x-stream-slice'],
  ['', 'x-stream-slice'],
  ['a', 'x-api-key'],
  ['a', 'x_api_key'],
])('the secret %j beside a slice in %s is denied', (secret, sliceHeader) => {
  expect(() => withSecret({}, permitOf(['a'], 'read', sliceHeader), PLACE, secret)).toThrow(
    expect.objectContaining({ cause: 'credential-unusable' }),
  );
});

test('a public route is denied too, rather than sent without its empty slice', () => {
  const permit = { ...permitOf([], 'read', 'x-api-key'), passthrough: [{ classes: [], access: 'public' }] };
  expect(() => withSecret({ 'x-api-key': '[]' }, permit, PLACE)).toThrow(
    expect.objectContaining({ cause: 'credential-unusable' }),
  );
});
