import { expect, test } from 'vitest';
import { Handles } from '../../../gateway/core/mcp/handles.ts';
import { authorize, NO_CALL } from '../../../gateway/core/request/authorize.ts';
import { Seals } from '../../../gateway/identity/seals.ts';
import { jsonCall, principalOf, rulebookOf } from '../../support/rules.ts';

const OPEN = { classes: ['open'] };
const watch = ['group_by', 'sort_by'].map((name) => ({ key: 'bucket', unless: { [name]: ['day'] } }));
const RULEBOOK = rulebookOf({ tools: { spend: { ...OPEN, watch } } });
const CALLER = { issuer: 'https://login.example.com/', subject: 'app', sub: 'ann' };
const seals = new Seals(Buffer.alloc(32));

const handlesOf = (caller = CALLER, rulebook = RULEBOOK) => new Handles(seals, new Map(), { caller, rulebook });
const denied = (cause) => expect.objectContaining({ cause });

function sealedTask(given) {
  const call = jsonCall(RULEBOOK, 'spend', JSON.stringify(given));
  return handlesOf().sealTask('raw', authorize(RULEBOOK, principalOf(RULEBOOK, 'acmeCo/'), call));
}

test.each(Object.keys(CALLER))('a handle does not open for a caller with another %s', (key) => {
  const sealed = handlesOf().sealTask('raw', NO_CALL);
  expect(handlesOf().openTask(sealed).handle).toBe('raw');
  expect(() => handlesOf({ ...CALLER, [key]: 'other' }).openTask(sealed)).toThrow(denied('bad-seal'));
});

test('a handle is void once the policy has lost its tool', () => {
  const handles = handlesOf(CALLER, rulebookOf({ tools: { other: OPEN } }));
  expect(() => handles.openTask(sealedTask({}))).toThrow(denied('undeclared'));
});

test('a key stays watched in a replay unless the call lifted every watch on it', () => {
  const isWatched = (given) => {
    const [use] = handlesOf().openTask(sealedTask(given)).claim.uses;
    return RULEBOOK.watchlists.for(use, 'message').keys.has('bucket');
  };
  expect([isWatched({ group_by: 'day' }), isWatched({ group_by: 'day', sort_by: 'day' })]).toEqual([true, false]);
});

test('a handle stays short enough for a header, however many streams its call names', () => {
  const streams = Array.from({ length: 500 }, (_, index) => `acmeCo/${index}`);
  expect(sealedTask({ streams }).length).toBeLessThan(1000);
});
