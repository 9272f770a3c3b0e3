import fc from 'fast-check';
import { expect, test } from 'vitest';
import { CAPABILITIES } from '../../../gateway/core/access/names.ts';
import { amend, overlapWarnings, readAmendment } from '../../../gateway/store/bindings/amendment.ts';
import { runs } from '../../support/fuzz.ts';

const ROW = { action: 'enroll', kind: 'binding', issuer: 'local', subject: 'acme', tenant: 'Acme', expires: 'later' };
const name = fc.constantFrom('a', 'a/', 'a/b', 'a/b/', 'a/b/c', 'ab', 'é');
const spelled = (held) => Object.entries(held).map(([key, capability]) => `${key}=${capability}`);

test('an amendment changes the names given and nothing else', () => {
  const grants = fc.dictionary(name, fc.constantFrom(...CAPABILITIES));
  const property = fc.property(grants, grants, fc.array(name), (held, granted, names) => {
    const ungrant = names.filter((one) => !(one in granted));
    const after = amend(
      { ...ROW, streams: spelled(held) },
      readAmendment('binding', { grant: spelled(granted), ungrant }),
    );
    const expected = { ...held, ...granted };
    for (const one of ungrant) delete expected[one];
    const streams = spelled(expected).sort();
    expect(after).toEqual({ ...ROW, streams, action: streams.length > 0 ? 'enroll' : 'clear' });
  });
  fc.assert(property, runs(300));
});

test.each([
  [['a/=write'], { ungrant: ['a/b'] }, ['a/b is still held at write']],
  [['*=read'], { ungrant: ['a'] }, ['a is still held at read']],
  [['a/=admin'], { grant: ['a/b=read'] }, ['a/b is still held at admin']],
  [['a/=read', 'a/b=write', 'ab=read'], { ungrant: ['a/'] }, ['a/b is still held']],
  [['a/=read', 'b=write'], { grant: ['a/b=write', 'b'], ungrant: ['c'] }, []],
  [['*=read'], { grant: ['a'], ungrant: ['*'] }, []],
  [['a/=read'], { grant: ['a/b'], ungrant: ['a/'] }, []],
])('%j amended by %j warns of %j', (streams, asked, expected) => {
  const amendment = readAmendment('binding', asked);
  const warnings = overlapWarnings(amend({ ...ROW, streams }, amendment), amendment);
  expect(warnings.map((warning) => warning.split(',')[0])).toEqual(expected);
});

test("a role grant cannot be amended to '*'", () => {
  expect(() => readAmendment('role-grant', { grant: ['*'] })).toThrow("cannot grant '*'");
});
