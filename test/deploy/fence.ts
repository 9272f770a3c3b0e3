import { expect } from 'vitest';
import { LEAK_PATH } from '../../fixtures/fleet/server.ts';

export const ENROLL = ['identity', 'enroll', '--subject', 'acme', '--actor', 'test', '--stream', 'alpha'];
export const MINT = ['token', 'mint', '--subject', 'acme', '--scope', 'stream-state'];

/** Every server of these tests listens here, whatever its file says. */
export const LOOPBACK = { listen: '127.0.0.1:0', admin: '127.0.0.1:0' };

export function showFleet(gateway, token) {
  return fetch(`${gateway.url}/fleet`, { headers: { authorization: `Bearer ${token.trim()}` } });
}

/** The main job: a caller who holds `alpha` gets that row, and nothing once the server leaks. Gives the ref. */
export async function expectFence(gateway, token, fleet) {
  const own = await showFleet(gateway, token);
  expect(own.status).toBe(200);
  expect((await own.text()).match(/"stream":"[^"]*"/g)).toEqual(['"stream":"alpha"']);

  await fetch(fleet.url + LEAK_PATH, { method: 'PUT' });
  const leaked = await showFleet(gateway, token);
  await fetch(fleet.url + LEAK_PATH, { method: 'DELETE' });
  const body = await leaked.json();
  expect([leaked.status, body]).toEqual([403, { error: { class: 'access-denied', ref: expect.any(String) } }]);
  return body.error.ref;
}

/** Serves `settings` on loopback, with `fleets` in place of its two servers. Each takes only its own tokens. */
export async function expectTwoFences(site, settings, fleets) {
  const servers = settings.servers.map((server, at) => ({
    ...server,
    upstream: { ...server.upstream, url: fleets[at].url },
  }));
  const local = { state: '.rowfence', store: undefined, keys: undefined, issuers: [{ local: true }] };
  site.write('rowfence.yaml', { ...settings, ...LOOPBACK, ...local, servers });
  await site.ok('init');
  await site.ok(...ENROLL);
  const { url } = await site.serve();
  for (const [at, { path }] of servers.entries()) {
    const token = await site.ok(...MINT, '--server', path);
    await expectFence({ url: url + path }, token, fleets[at]);
    expect((await showFleet({ url: url + servers[1 - at].path }, token)).status).toBe(401);
  }
}
