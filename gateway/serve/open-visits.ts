import { setTimeout as sleep } from 'node:timers/promises';
import type { HttpOutlet } from '../proxy/http/http-outlet.ts';
import type { Visit } from '../proxy/visit.ts';
import { deadlines } from './shutdown.ts';

/** The requests in progress, which a shutdown waits for. */
export class OpenVisits {
  draining = false;
  readonly #outlets = new Map<Visit, HttpOutlet>();

  get all(): Visit[] {
    return [...this.#outlets.keys()];
  }

  add(visit: Visit, outlet: HttpOutlet): void {
    this.#outlets.set(visit, outlet);
    if (this.draining) drain(visit, outlet);
  }

  delete(visit: Visit): void {
    this.#outlets.delete(visit);
  }

  /** Ends standing streams now, and cuts off the calls that outlast their part of the grace period. */
  async drain(graceMs: number): Promise<void> {
    const start = performance.now();
    const by = deadlines(graceMs);
    this.draining = true;
    for (const [visit, outlet] of this.#outlets) drain(visit, outlet);
    await this.#emptied(start + by.calls);
    for (const [visit, outlet] of this.#outlets) {
      visit.stop();
      outlet.cut();
    }
    await this.#emptied(start + by.cuts);
  }

  async #emptied(deadline: number): Promise<void> {
    while (this.#outlets.size > 0 && performance.now() < deadline) await sleep(10);
  }
}

function drain(visit: Visit, outlet: HttpOutlet): void {
  outlet.always.connection = 'close';
  visit.drain();
}
