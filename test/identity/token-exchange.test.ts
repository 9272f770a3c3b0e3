import { UnsecuredJWT } from 'jose';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { TokenExchange } from '../../gateway/identity/token-exchange.ts';
import { sendJson, startUpstream } from '../support/upstream.ts';

const ISSUED = { access_token: 'issued', token_type: 'Bearer' };
let provider;
let now;

const exchangeAt = (url = provider.url, timeoutMs = 10_000) =>
  new TokenExchange(
    { tokenUrl: `${url}/token?p=1`, clientId: 'a', clientSecret: 'b', audience: 'c' },
    timeoutMs,
    () => now,
  );
function answers(...answer) {
  provider.answer = (_request, response) => sendJson(response, ...answer);
}

beforeAll(async () => {
  provider = await startUpstream();
});
afterAll(() => provider.close());
beforeEach(() => {
  now = 0;
  provider.received.length = 0;
});

test.each([
  ['its own life, less a margin', { expires_in: 100 }, 500_000, 95_000],
  ['a life given as text', { expires_in: '10' }, 500_000, 9000],
  ["the caller's token", { expires_in: 100 }, 50_000, 50_000],
  ["the caller's token, if no life is given", {}, 500_000, 500_000],
  ['its "exp"', { access_token: new UnsecuredJWT({ exp: 100 }).encode() }, 500_000, 95_000],
])('a token is kept for as long as %s', async (_, more, expiresAt, until) => {
  answers({ ...ISSUED, ...more });
  const exchange = exchangeAt();
  const asked = [];
  for (now of [0, until - 1, until]) {
    await exchange.secretFor('token', expiresAt);
    asked.push(provider.received.length);
  }
  expect(asked).toEqual([1, 1, 2]);
});

test.each([
  [400, { error: 'invalid_grant', error_description: 'hunter2' }, 'credential-refused', 'invalid_grant'],
  [401, { error: 'hunter2' }, 'credential-refused', 'status 401'],
  [403, 'hunter2', 'credential-refused', 'status 403'],
  [307, ISSUED, 'upstream-error', 'a redirect'],
  [429, {}, 'upstream-error', 'answered 429'],
  [503, {}, 'upstream-error', 'answered 503'],
  [200, 'hunter2', 'upstream-error', 'no bearer token'],
  [200, { access_token: 'hunter2', token_type: 'N_A' }, 'upstream-error', 'no bearer token'],
  [200, { ...ISSUED, access_token: 'hunter2\r\n' }, 'upstream-error', 'no bearer token'],
  [200, { ...ISSUED, more: 'x'.repeat(70_000) }, 'upstream-error', 'MAX_SIZE'],
])('answer %#, a %i, is a failure that quotes nothing and is not remembered', async (status, body, cause, reason) => {
  answers(body, status, { location: `${provider.url}/elsewhere` });
  const exchange = exchangeAt();
  const thrown = await exchange.secretFor('token', Infinity).catch((denial) => denial);
  expect(thrown).toMatchObject({ cause, detail: { reason: expect.stringContaining(reason) } });
  expect(JSON.stringify(thrown)).not.toContain('hunter2');
  expect(provider.received.map(({ url }) => url)).toEqual(['/token?p=1']);
  answers(ISSUED);
  expect(await exchange.secretFor('token', Infinity)).toBe('issued');
});

test('a provider that is gone, silent or stalls is a 502', async () => {
  const gone = await startUpstream();
  await gone.close();
  await expect(exchangeAt(gone.url).secretFor('token', Infinity)).rejects.toMatchObject({ status: 502 });
  for (provider.answer of [() => {}, (_request, response) => response.write('{')]) {
    await expect(exchangeAt(provider.url, 100).secretFor('token', Infinity)).rejects.toMatchObject({
      status: 502,
      detail: { reason: expect.stringContaining('within 100 ms') },
    });
  }
});

test('the cache is bounded: the oldest token gives way', async () => {
  answers({ ...ISSUED, access_token: 'x'.repeat(65_000) });
  const exchange = exchangeAt();
  for (let caller = 0; caller < 1040; caller += 20) {
    await Promise.all(Array.from({ length: 20 }, (_, at) => exchange.secretFor(`${caller + at}`, Infinity)));
  }
  const before = provider.received.length;
  for (let caller = 1039; caller >= 0; caller--) await exchange.secretFor(`${caller}`, Infinity);
  expect(provider.received.length - before).toBeGreaterThan(0);
  expect(provider.received.length - before).toBeLessThan(100);
});
