import { setImmediate } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { expect, test } from 'vitest';
import { RoleGrants } from '../../gateway/core/access/graph.ts';
import { parseGrant } from '../../gateway/core/access/names.ts';
import { Principals } from '../../gateway/identity/principals.ts';
import { rulebookOf } from '../support/rules.ts';

const { policy } = rulebookOf({ tools: {} });

/** Gives the principals of one token's requests, while the store stands still. */
function requestsOfOneToken() {
  const binding = () => ({ grants: ['alpha', 'beta'].map(parseGrant) });
  const principals = new Principals({ current: async () => ({ version: 1, roles: new RoleGrants(), binding }) });
  const caller = { classes: ['open', 'closed'] };
  return (scopes, inForce = policy) => principals.identify(caller, scopes, inForce).principal();
}

test("one request's scope, or lack of one, does not carry over to the next", async () => {
  const request = requestsOfOneToken();
  const names = async (...scopes) => (await request(scopes)).slice.names('read');
  expect([await names(), await names('alpha'), await names()]).toEqual([
    ['alpha', 'beta'],
    ['alpha'],
    ['alpha', 'beta'],
  ]);
});

test('a token loses a class as soon as the policy does', async () => {
  const request = requestsOfOneToken();
  expect((await request([])).classes).toEqual(['open', 'closed']);
  expect((await request([], { ...policy, classes: ['open'] })).classes).toEqual(['open']);
});

test('a cached token does not keep a replaced policy in memory', async () => {
  const request = requestsOfOneToken();
  const replaced = new WeakRef({ ...policy });
  await request([], replaced.deref());
  await setImmediate();
  setFlagsFromString('--expose-gc');
  runInNewContext('gc')();
  expect(replaced.deref()).toBeUndefined();
  expect((await request([])).classes).toEqual(['open', 'closed']);
});
