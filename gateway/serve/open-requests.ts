import { setTimeout as sleep } from 'node:timers/promises';
import type { HttpFrontEnd } from '../proxy/http/front-end.ts';
import { Roster } from '../proxy/roster.ts';
import { deadlines } from './service.ts';

/** The requests in progress, which a shutdown waits for. */
export class OpenRequests {
  draining = false;
  readonly #open = new Roster<HttpFrontEnd>();

  get size(): number {
    return this.#open.size;
  }

  add(front: HttpFrontEnd): void {
    this.#open.add(front);
    if (this.draining) drain(front);
  }

  delete(front: HttpFrontEnd): void {
    this.#open.delete(front);
  }

  /** Ends standing streams now, and cuts off the calls that outlast their part of the grace period. */
  async drain(graceMs: number): Promise<void> {
    const start = performance.now();
    const by = deadlines(graceMs);
    this.draining = true;
    for (const front of this.#open.all()) drain(front);
    await this.#emptied(start + by.calls);
    for (const { lifetime, outlet } of this.#open.all()) {
      lifetime.stop();
      outlet.cut();
    }
    await this.#emptied(start + by.cuts);
  }

  async #emptied(deadline: number): Promise<void> {
    while (this.#open.size > 0 && performance.now() < deadline) await sleep(10);
  }
}

function drain({ lifetime, outlet }: HttpFrontEnd): void {
  outlet.always.connection = 'close';
  lifetime.drain();
}
