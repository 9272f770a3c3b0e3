import { parentPort, workerData } from 'node:worker_threads';

// The thread behind `Floor`. It sleeps until the moment in the shared cell, then wakes the main thread.

const cell = workerData as BigInt64Array;

for (;;) {
  const due = Atomics.load(cell, 0);
  const remainingMs = due === 0n ? Number.POSITIVE_INFINITY : Number(due - process.hrtime.bigint()) / 1e6;
  if (remainingMs > 0) Atomics.wait(cell, 0, due, remainingMs);
  else if (Atomics.compareExchange(cell, 0, due, 0n) === due) parentPort?.postMessage(undefined);
}
