import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import type { Report } from '../../config/settings.ts';
import type { TraceSettings } from './settings.ts';
import type { Delivery, Notice, SpanRecord } from './span-record.ts';

const DELIVER_MS = 25;
/** How much may wait while the thread is busy: about 4,000 calls. */
const MAX_WAITING_CHARACTERS = 4 * 1024 * 1024;
/** How long a shutdown waits for the collector, if the grace period leaves that much. */
const FLUSH_MS = 3000;
const REPORT_EVERY_MS = 60_000;

/**
 * Hands spans to the thread that runs the SDK. The SDK encodes a batch in one go once it is full: on the event loop
 * that would hold up calls, and a caller could count the spans of a denied call by when the pause comes.
 */
export class Outbox {
  readonly #thread: Worker;
  readonly #done: Promise<unknown>;
  #waiting: string[] = [];
  #characters = 0;
  #isBusy = true;
  #timer: NodeJS.Timeout | undefined;
  #reportedAt = -Infinity;

  private constructor(
    settings: TraceSettings,
    private readonly report: Report,
  ) {
    this.#thread = new Worker(new URL('./export-thread.js', import.meta.url), { workerData: settings, execArgv: [] });
    this.#thread.on('error', ({ message }) => this.#problem(message));
    this.#done = new Promise((resolve) => {
      this.#thread.on('exit', resolve).on('message', (notice: Notice) => {
        if (notice === 'done') resolve(notice);
        else if (notice === 'ready') this.#ready();
        else this.#problem(notice.problem);
      });
    });
  }

  static async open(settings: TraceSettings, report: Report): Promise<Outbox> {
    const outbox = new Outbox(settings, report);
    await once(outbox.#thread, 'message');
    outbox.#thread.unref();
    return outbox;
  }

  /** It never throws: a fault in describing a call must not end the process. */
  add(describe: () => SpanRecord[]): void {
    if (this.#characters > MAX_WAITING_CHARACTERS) {
      this.#problem('they come faster than they are encoded');
      return;
    }
    try {
      // As text, the spans keep nothing of their request alive.
      const spans = JSON.stringify(describe());
      this.#waiting.push(spans);
      this.#characters += spans.length;
      this.#deliverSoon();
    } catch (error) {
      this.#problem((error as Error).message);
    }
  }

  async close(): Promise<void> {
    this.#deliver(true);
    if (await Promise.race([this.#done.then(() => false), sleep(FLUSH_MS, true)])) {
      this.#problem('the collector did not take the last ones in time');
    }
  }

  #ready(): void {
    this.#isBusy = false;
    if (this.#waiting.length > 0) this.#deliverSoon();
  }

  #deliverSoon(): void {
    if (!this.#isBusy) this.#timer ??= setTimeout(() => this.#deliver(false), DELIVER_MS);
  }

  #deliver(isLast: boolean): void {
    clearTimeout(this.#timer);
    this.#thread.postMessage({ calls: `[${this.#waiting.join()}]`, isLast } satisfies Delivery);
    [this.#waiting, this.#characters, this.#isBusy, this.#timer] = [[], 0, true, undefined];
  }

  #problem(problem: string): void {
    if (performance.now() - this.#reportedAt < REPORT_EVERY_MS) return;
    this.#reportedAt = performance.now();
    this.report('spans may be lost', { problem });
  }
}
