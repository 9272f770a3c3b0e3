import { globalAgent } from 'node:http';
import { until } from './waiting.ts';

export { until };

/** The status of a plain call, and its ref if it was denied. */
export async function get(gateway, path, token = undefined) {
  const { status, json } = await gateway.get(path, { token, agent: globalAgent });
  return { status, ref: json().error?.ref };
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
export const readiness = async (gateway) => (await gateway.ready()).join(' ').trim();
export const isReady = async (gateway) => (await readiness(gateway)) === '200 ready';
export const refsOnStderr = (gateway) => gateway.events.flatMap((line) => JSON.parse(line).row?.ref ?? []);

export function without(refs, ...kept) {
  const known = new Set(kept.flat());
  return refs.filter((ref) => !known.has(ref));
}
