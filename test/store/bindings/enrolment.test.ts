import { expect, test } from 'vitest';
import { toChange } from '../../../gateway/store/bindings/enrolment.ts';

const NOW = Date.parse('2030-01-01T00:00:00Z');
const LOCAL = { issuer: 'local', subjectClaim: ['sub'] };
const PAIRED = { issuer: 'https://login.example.com/', subjectClaim: ['org_id', 'sub'] };
const ROLE = { kind: 'role-grant', subject: 'acmeCo/' };

const change = (asked, issuers = [LOCAL]) =>
  toChange({ kind: 'binding', subject: 'acme', streams: ['alpha'], ...asked }, issuers, NOW);

function refusal(asked, issuers) {
  try {
    return change(asked, issuers);
  } catch (error) {
    return `${error.field}: ${error.message}`;
  }
}

test.each([
  ['2031-01-31', '2031-01-31T00:00:00.000Z'],
  ['2031-01-31T17:00Z', '2031-01-31T17:00:00.000Z'],
  ['2031-01-31T17:00:00.5+02:00', '2031-01-31T15:00:00.500Z'],
  ['90s', '2030-01-01T00:01:30.000Z'],
  ['15m', '2030-01-01T00:15:00.000Z'],
  ['36h', '2030-01-02T12:00:00.000Z'],
  ['30d', '2030-01-31T00:00:00.000Z'],
  ['2w', '2030-01-15T00:00:00.000Z'],
])('the expiry %s is %s', (expires, moment) => {
  expect(change({ expires }).expires).toBe(moment);
});

test.each(['', '30', '6M', '1y', '-1d', '01/02/2031', '2031-02-30', '2031-01-31T17:00:00', 'tomorrow', '99999999w'])(
  'the expiry "%s" is refused',
  (expires) => expect(refusal({ expires })).toMatch(/^expires: .* is not one clear moment/),
);

test.each([
  [{ streams: ['*', 'alpha'] }, /^streams: '\*' is every row and stands alone/],
  [{ streams: ['alpha', 'alpha=write'] }, /^streams: alpha is given at two capabilities/],
  [{ streams: ['alpha,beta'] }, /^streams: "alpha,beta" is not a stream/],
  [{ streams: [''] }, /^streams: "" is not a stream/],
  [{ streams: ['alpha=owner'] }, /^streams: "owner" is not a capability/],
  [{ subject: '' }, /^subject: it is empty/],
  [{ subject: 'acme ' }, /^subject: .* space at one end/],
  [{ subject: 'a'.repeat(2049) }, /^subject: longer than 2048/],
  [{ subject: '["org","acme"]' }, /^subject: local picks a binding by one claim/],
  [{ tenant: 'a\nb' }, /^tenant: .* control character/],
  [{ issuer: 'https://other.example.com/' }, /^issuer: .* is not configured. .*: local/],
  [{ ...ROLE, subject: 'acmeCo' }, /^subject: the subject of a role grant is a branch/],
  [{ ...ROLE, issuer: 'local' }, /^issuer: a role grant has none/],
  [{ ...ROLE, streams: ['*=read'] }, /^streams: a role grant cannot grant/],
])('%j is refused', (asked, message) => {
  expect(refusal(asked)).toMatch(message);
});

test('among several issuers a binding must name one, and a role grant none', () => {
  expect(refusal({}, [LOCAL, PAIRED])).toMatch(/^issuer: required/);
  expect(change({ issuer: 'local' }, [LOCAL, PAIRED]).issuer).toBe('local');
  expect(change(ROLE, [LOCAL, PAIRED])).toEqual({ ...ROLE, action: 'enroll', streams: ['alpha=read'] });
});

test('a subject of two claims is spelled as the token verifier spells it', () => {
  expect(change({ subject: ' [ "org\\u005f1" ,\n7 ]' }, [PAIRED]).subject).toBe('["org_1","7"]');
});

test.each(['acme', 'org_1,7', '["org_1"]', '["a","b","c"]', '["a",""]', '["a",1.5]', '["a",9007199254740993]'])(
  '%s is no subject of two claims',
  (subject) => expect(refusal({ subject }, [PAIRED])).toContain('["<org_id>","<sub>"]'),
);
