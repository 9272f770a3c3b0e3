import { setTimeout as sleep } from 'node:timers/promises';

/** Waits for something that must come, however loaded the machine is. */
export async function until(condition, everyMs = 20) {
  for (const deadline = Date.now() + 45_000; Date.now() < deadline; await sleep(everyMs)) {
    const value = await condition();
    if (value) return value;
  }
  throw new Error(`It never came: ${condition}`);
}

/** Unlike `once`, it takes no notice of an error before the close. */
export function closeOf(stream) {
  return new Promise((resolve) => (stream.closed ? resolve() : stream.once('close', resolve)));
}

/** Writes a chunk again and again, as fast as it is taken, until the stream closes. `bytes` counts what was taken. */
export function flood(stream, chunk) {
  const flow = {
    bytes: 0,
    closed: closeOf(stream),
    /** Gives the count once it has stood still for half a second. */
    async stalled() {
      for (let before = 0; before !== flow.bytes && flow.bytes < 2 ** 28; await sleep(500)) before = flow.bytes;
      return flow.bytes;
    },
  };
  const more = () => {
    do flow.bytes += chunk.length;
    while (stream.write(chunk));
  };
  stream.on('drain', more).on('error', () => {});
  more();
  return flow;
}
