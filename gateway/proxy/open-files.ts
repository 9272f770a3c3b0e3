import { readFileSync } from 'node:fs';

/** For the admin port, the stores, key sets, the policy and Node itself. */
const LEAST_RESERVE = 64;
const RESERVED_SHARE = 1 / 16;
/** A call takes two files. The rest are for connections that are idle, new, or there to be told that there is no room. */
const CALLS_SHARE = 0.45;

/** How the process's limit on open files is spent. Only Linux tells it. */
export function openFileLimits(): { readonly calls: number; readonly connections: number } {
  let limit = Infinity;
  try {
    limit = Number(/^Max open files +(\d+)/m.exec(readFileSync('/proc/self/limits', 'utf8'))?.[1] ?? limit);
  } catch {}
  if (limit === Infinity) return { calls: limit, connections: limit };
  const free = Math.max(limit - LEAST_RESERVE - limit * RESERVED_SHARE, limit / 4);
  return { calls: Math.ceil(free * CALLS_SHARE), connections: Math.ceil(free * (1 - CALLS_SHARE)) };
}
