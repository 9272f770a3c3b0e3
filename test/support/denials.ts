import { vi } from 'vitest';

export const until = (condition) => vi.waitUntil(condition, { timeout: 30_000, interval: 20 });

/** The status of a plain call, and its ref if it was denied. */
export async function get(gateway, path, token = undefined) {
  const response = await fetch(gateway.url + path, { headers: token ? { authorization: `Bearer ${token}` } : {} });
  return { status: response.status, ref: (await response.json()).error?.ref };
}

/** Clients that ask for `/cost` and are denied again and again, until `stop` or until the gateway is gone. */
export function denyUnderLoad(gateway, token) {
  const refs = [];
  let going = true;
  const clients = Array.from({ length: 16 }, async () => {
    while (going) refs.push((await get(gateway, '/cost', token)).ref);
  });
  const ended = Promise.allSettled(clients);
  return {
    refs,
    more(count) {
      const wanted = refs.length + count;
      return until(() => refs.length >= wanted);
    },
    stop() {
      going = false;
      return ended;
    },
  };
}

/** The status and the text of `/readyz`, such as `200 ready`. */
export async function readiness(gateway) {
  const response = await fetch(`${gateway.admin}/readyz`);
  return `${response.status} ${(await response.text()).trim()}`;
}

export const isReady = async (gateway) => (await readiness(gateway)) === '200 ready';
export const refsOnStderr = (gateway) => gateway.events.flatMap((line) => JSON.parse(line).row?.ref ?? []);

export function without(refs, ...kept) {
  const known = new Set(kept.flat());
  return refs.filter((ref) => !known.has(ref));
}
