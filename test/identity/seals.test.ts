import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { Seals } from '../../gateway/identity/seals.ts';
import { runs } from '../support/fuzz.ts';

const SECRET = 'a test secret that two replicas share';
const seals = new Seals(SECRET);

// Any UTF-16 code unit, lone surrogates included, and a small alphabet that makes near misses likely.
const codeUnit = fc.integer({ min: 0, max: 0xffff }).map(String.fromCharCode);
const text = fc.oneof(
  fc.string({ unit: codeUnit }),
  fc.string({ unit: fc.constantFrom(...'a",[]\\', '\ud800', '\ufffd') }),
);
const kind = fc.constantFrom('session', 'event', 'task', 'request-state');
const content = fc.array(text, { maxLength: 4 });

describe('for any kind, owner and content', () => {
  test('a seal is URL-safe, the same on every replica, and opens to its content', () => {
    const replica = new Seals(SECRET);
    const property = fc.property(kind, text, content, (kind, owner, content) => {
      const sealed = seals.seal(kind, owner, content);
      expect(sealed).toMatch(/^v1\.[\w-]+$/);
      expect(replica.seal(kind, owner, content)).toBe(sealed);
      expect(replica.open(kind, owner, sealed)).toEqual(content);
    });
    fc.assert(property, runs(300));
  });

  test('a seal opens only for its own kind and owner', () => {
    const property = fc.property(kind, kind, text, text, content, (kind, otherKind, owner, otherOwner, content) => {
      const sealed = seals.seal(kind, owner, content);
      expect(seals.open(otherKind, owner, sealed)).toEqual(otherKind === kind ? content : undefined);
      expect(seals.open(kind, otherOwner, sealed)).toEqual(otherOwner === owner ? content : undefined);
    });
    fc.assert(property, runs(300));
  });

  test('no edit of a seal opens', () => {
    const inserted = fc.oneof(text, fc.constantFrom(...'=AB_-+/ \n'));
    const property = fc.property(kind, content, fc.nat(), fc.nat(3), inserted, (kind, content, at, cut, inserted) => {
      const sealed = seals.seal(kind, 'acme', content);
      const start = at % (sealed.length + 1);
      const edited = sealed.slice(0, start) + inserted + sealed.slice(start + cut);
      fc.pre(edited !== sealed);
      expect(seals.open(kind, 'acme', edited)).toBeUndefined();
    });
    fc.assert(property, runs(300));
  });
});

test('other spellings of the same bytes do not open', () => {
  const sealed = seals.seal('task', 'acme', ['ab']);
  const decode = (seal) => Buffer.from(seal.slice(3), 'base64url');
  const unusedBitSet = sealed.slice(0, -1) + String.fromCharCode(sealed.charCodeAt(sealed.length - 1) + 1);
  for (const spelling of [unusedBitSet, `${sealed}==`, `${sealed}\n`, sealed.replace('v1.', 'v2.')]) {
    expect(decode(spelling)).toEqual(decode(sealed));
    expect(seals.open('task', 'acme', spelling)).toBeUndefined();
  }
});

test('text that is too short to be a seal does not open', () => {
  for (const sealed of ['', 'v1.', 'v1.AAAA', `v1.${'A'.repeat(22)}`]) {
    expect(seals.open('session', 'acme', sealed)).toBeUndefined();
  }
});

test('owners that UTF-8 would merge stay apart', () => {
  expect(seals.open('session', '\ufffd', seals.seal('session', '\ud800', ['id']))).toBeUndefined();
});

test('a seal made under another secret does not open', () => {
  expect(seals.open('session', 'acme', new Seals(`${SECRET}.`).seal('session', 'acme', ['id']))).toBeUndefined();
});

test('a client can neither read the content nor match it across owners', () => {
  const body = (owner) => Buffer.from(seals.seal('session', owner, ['upstream-id']).slice(3), 'base64url').subarray(16);
  expect(body('acme').includes('upstream')).toBe(false);
  expect(body('acme')).not.toEqual(body('beta'));
});
