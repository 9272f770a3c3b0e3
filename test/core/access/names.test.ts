import fc from 'fast-check';
import { expect, test } from 'vitest';
import { formatGrant, isBranch, isName, isStream, parseGrant } from '../../../gateway/core/access/names.ts';
import { Slice } from '../../../gateway/core/access/slice.ts';
import { Denial, Rejection } from '../../../gateway/core/denial.ts';
import { readScopes } from '../../../gateway/core/request/request.ts';
import { spellSlice } from '../../../gateway/core/request/slice-spelling.ts';
import { runs } from '../../support/fuzz.ts';

const RUNS = runs(1000);
const unit = fc.oneof(
  { weight: 8, arbitrary: fc.constantFrom(...'aab//..-_@:+7é𝒜٣') },
  { weight: 1, arbitrary: fc.constantFrom(...'*=,|%\\" \n\0²\u0301\u200b\uff0f\ud800') },
  { weight: 1, arbitrary: fc.string({ unit: 'binary', maxLength: 1 }) },
);
const text = fc.string({ unit, maxLength: 6 });

/** A name as the manual words it, one segment and one character at a time. */
function isLegal(name) {
  const isAllowed = (character) => /\p{L}|\p{Nd}/u.test(character) || '-_.@:+'.includes(character);
  const segments = (name.endsWith('/') ? name.slice(0, -1) : name).split('/');
  return segments.every((segment) => !['', '.', '..'].includes(segment) && [...segment].every(isAllowed));
}

test('a text is a stream, a branch or a grant exactly when it is legal, and a grant reads back', () => {
  const suffix = fc.constantFrom('', '=read', '=write', '=admin', '=', '=Admin', '=read=admin');
  const property = fc.property(fc.oneof(text, fc.constant('*')), suffix, (name, written) => {
    const legal = isLegal(name);
    const branch = name.endsWith('/');
    expect([isName(name), isBranch(name), isStream(name)]).toEqual([legal, legal && branch, legal && !branch]);
    const grant = parseGrant(name + written);
    const sound = (legal || name === '*') && /^(=read|=write|=admin)?$/.test(written);
    expect('problem' in grant ? undefined : formatGrant(grant)).toBe(sound ? name + (written || '=read') : undefined);
  });
  fc.assert(property, RUNS);
});

test('a slice covers its own names and the legal names under its branches, and nothing else', () => {
  const held = fc.array(text.filter(isLegal), { minLength: 1, maxLength: 3 });
  const property = fc.property(held, fc.nat(6), text, (names, kept, rest) => {
    const asked = names[0].slice(0, kept) + rest;
    const slice = new Slice(names.map((name) => ({ name, capability: 'read' })));
    const covered = names.some((name) => name === asked || (name.endsWith('/') && asked.startsWith(name)));
    expect([slice.covers(asked, 'read'), slice.covers(asked, 'write')]).toEqual([covered && isLegal(asked), false]);
  });
  fc.assert(property, RUNS);
});

test('any bytes in a scope header are refused, or are the one name that they spell', () => {
  const header = fc.constantFrom('x-scope-prefix', 'x-estuary-scope-prefix', 'x-scope-stream');
  const tail = fc.oneof(fc.constantFrom([], [0x2f]), fc.uint8Array({ maxLength: 2 }));
  const property = fc.property(header, text, tail, (name, start, end) => {
    const bytes = Buffer.concat([Buffer.from(start), Buffer.from(end)]);
    const read = () => readScopes({ [name]: bytes.toString('latin1') });
    const scope = bytes.toString();
    if (isLegal(scope) && scope.endsWith('/') === name.endsWith('prefix')) expect(read()).toEqual([scope]);
    else expect(read).toThrow(expect.any(Rejection));
  });
  fc.assert(property, RUNS);
});

test('names are denied, or spelled in ASCII that an upstream reads as the same names', () => {
  const spelling = fc.record({
    format: fc.constantFrom('json', 'list', 'single'),
    separator: fc.constantFrom(',', '|', ':', '+'),
    template: fc.constant('{name}'),
  });
  const property = fc.property(fc.array(text.filter(isLegal), { maxLength: 3 }), spelling, (names, way) => {
    const spelled = spellSlice(names, way);
    if (spelled instanceof Denial) return void expect(way.format).not.toBe('json');
    expect(spelled).toMatch(/^[\x21-\x7e]+$/);
    expect(way.format === 'json' ? JSON.parse(spelled) : spelled.split(way.separator)).toEqual(names);
  });
  fc.assert(property, RUNS);
});
