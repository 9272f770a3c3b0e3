import type { Writable } from 'node:stream';

const MAX_WAITING_BYTES = 8 * 1024 * 1024;
/** Lines are gathered for this long, which saves a system call for each. */
const GATHER_MS = 5;
const CLOSE_MS = 500;

/** Writes whole lines to stdout or stderr. While their reader is blocked, lines past a bound are dropped. */
export class LineSink {
  /** How many lines were lost, to a slow reader or to a write that failed. */
  dropped = 0;
  readonly #stream: Writable;
  #gathered = '';
  #lines = 0;
  /** A full disk can leave half a line, which would spoil the next one too. */
  #mayBeTorn = false;

  constructor(stream: Writable) {
    // A reader that has gone away, or a full disk, fails each write. Its callback counts the loss.
    this.#stream = stream.on('error', () => {});
  }

  write(line: string): void {
    if (this.#stream.writableLength + this.#gathered.length > MAX_WAITING_BYTES) {
      this.dropped += 1;
      return;
    }
    if (this.#lines++ === 0) setTimeout(() => this.#flush(), GATHER_MS);
    this.#gathered += line;
  }

  /** Waits a moment for what is left to be taken. */
  close(): Promise<void> {
    return new Promise((resolve) => {
      setTimeout(resolve, CLOSE_MS).unref();
      this.#flush(resolve);
    });
  }

  #flush(done?: () => void): void {
    const lines = this.#lines;
    const text = (this.#mayBeTorn ? '\n' : '') + this.#gathered;
    this.#mayBeTorn = false;
    this.#stream.write(text, (error) => {
      if (error) {
        this.dropped += lines;
        this.#mayBeTorn = true;
      }
      done?.();
    });
    this.#gathered = '';
    this.#lines = 0;
  }
}
