import { once } from 'node:events';
import { Worker } from 'node:worker_threads';

/**
 * Waits for absolute deadlines, to well within a millisecond. A timer would not do: it counts whole milliseconds
 * from when the event loop went to sleep, so the work done before it shows through. Polling the clock hides that
 * but burns a core under a flood of denials. A thread that sleeps on a futex does neither.
 */
export class Floor {
  /** The earliest deadline, on the `hrtime` clock, or zero. */
  readonly #cell = new BigInt64Array(new SharedArrayBuffer(8));
  readonly #alarm = new Worker(new URL('./alarm.js', import.meta.url), { workerData: this.#cell, execArgv: [] });
  /** In order of deadline. */
  readonly #waiting: { readonly deadline: bigint; readonly resolve: () => void }[] = [];

  static async start(): Promise<Floor> {
    const floor = new Floor();
    floor.#alarm.on('message', () => floor.#release());
    await once(floor.#alarm, 'online');
    return floor;
  }

  until(deadline: bigint): Promise<void> {
    return new Promise((resolve) => {
      const place = this.#waiting.findLastIndex((other) => other.deadline <= deadline) + 1;
      this.#waiting.splice(place, 0, { deadline, resolve });
      if (place === 0) this.#arm();
    });
  }

  async close(): Promise<void> {
    await this.#alarm.terminate();
  }

  #release(): void {
    const now = process.hrtime.bigint();
    const firstEarly = this.#waiting.findIndex(({ deadline }) => deadline > now);
    for (const { resolve } of this.#waiting.splice(0, firstEarly === -1 ? this.#waiting.length : firstEarly)) resolve();
    this.#arm();
  }

  #arm(): void {
    Atomics.store(this.#cell, 0, this.#waiting[0]?.deadline ?? 0n);
    Atomics.notify(this.#cell, 0);
  }
}
