import { setImmediate } from 'node:timers/promises';
import type { Holdings } from '../../store/bindings/holdings.ts';
import { type Change, type Holder, holderKey, type Row } from '../../store/bindings/row.ts';
import type { Writer } from '../../store/bindings/writer.ts';

/** One request's change to one holder. */
export interface Write {
  readonly actor: string;
  readonly holder: Holder;
  /** Runs under the store's lock. It gives nothing if nothing differs, and throws to refuse. */
  decide(held: Holdings): Change | undefined;
}

interface Waiting<T> {
  resolve(value: T): void;
  reject(reason: unknown): void;
}

type WaitingWrite = Write & Waiting<Row | undefined>;

/** Gives the one writer to requests in turns. Those that wait share the next lock and the next sync. */
export class Turns {
  #writes: WaitingWrite[] = [];
  readonly #reads: Waiting<Holdings>[] = [];
  #running: Promise<void> | undefined;

  constructor(private readonly writer: Writer) {}

  /** The holdings, with every row that any writer had acknowledged before this call. */
  read(): Promise<Holdings> {
    return new Promise((resolve, reject) => {
      this.#reads.push({ resolve, reject });
      this.#running ??= this.#run();
    });
  }

  /** Resolves once the outcome is durable, with the row if one was written. */
  write(write: Write): Promise<Row | undefined> {
    return new Promise((resolve, reject) => {
      this.#writes.push({ ...write, resolve, reject });
      this.#running ??= this.#run();
    });
  }

  async close(): Promise<void> {
    await this.#running;
    await this.writer.close();
  }

  async #run(): Promise<void> {
    do {
      // Lets the last turn's answers leave, and the requests that have already arrived join this one.
      await setImmediate();
      const [reads, writes] = [this.#reads.splice(0), this.#nextWrites()];
      if (reads.length > 0) await this.#answer(reads, () => this.#read(reads));
      if (writes.length > 0) await this.#answer(writes, () => this.#write(writes));
    } while (this.#reads.length + this.#writes.length > 0);
    this.#running = undefined;
  }

  /** One actor's, and one for each holder, so that each decides on a row that is written. A holder's keep their order. */
  #nextWrites(): WaitingWrite[] {
    const [now, later]: [WaitingWrite[], WaitingWrite[]] = [[], []];
    const seen = new Set<string>();
    for (const write of this.#writes) {
      const key = holderKey(write.holder);
      (write.actor === this.#writes[0]?.actor && !seen.has(key) ? now : later).push(write);
      seen.add(key);
    }
    this.#writes = later;
    return now;
  }

  async #answer(waiting: readonly Waiting<never>[], work: () => Promise<void>): Promise<void> {
    await work().catch((error) => {
      for (const { reject } of waiting) reject(error);
    });
  }

  async #read(reads: readonly Waiting<Holdings>[]): Promise<void> {
    await this.writer.catchUp();
    for (const { resolve } of reads) resolve(this.writer.held);
  }

  async #write(writes: readonly WaitingWrite[]): Promise<void> {
    const rows = await this.writer.write(writes[0]?.actor ?? '', (held) =>
      writes.flatMap(({ decide, reject }) => {
        try {
          return decide(held) ?? [];
        } catch (refusal) {
          reject(refusal);
          return [];
        }
      }),
    );
    const written = new Map(rows.map((row) => [holderKey(row), row]));
    for (const { holder, resolve } of writes) resolve(written.get(holderKey(holder)));
  }
}
