import type { Writable } from 'node:stream';

const MAX_WAITING_BYTES = 8 * 1024 * 1024;
/** Lines are gathered for this long, which saves a system call for each. */
const GATHER_MS = 5;
const CLOSE_MS = 500;

/** Writes whole lines to stdout or stderr. While their reader is blocked, lines past a bound are dropped. */
export class LineSink {
  onDrop = () => {};
  readonly #stream: Writable;
  #gathered = '';

  constructor(stream: Writable) {
    // A reader that has gone away leaves the stream unwritable, and every line is then a dropped one.
    this.#stream = stream.on('error', () => {});
  }

  write(line: string): void {
    if (!this.#stream.writable || this.#stream.writableLength + this.#gathered.length > MAX_WAITING_BYTES) {
      this.onDrop();
      return;
    }
    if (this.#gathered === '') setTimeout(() => this.#flush(), GATHER_MS);
    this.#gathered += line;
  }

  /** Waits a moment for what is left to be taken. */
  close(): Promise<void> {
    return new Promise((resolve) => {
      setTimeout(resolve, CLOSE_MS).unref();
      this.#flush(() => resolve());
    });
  }

  #flush(done?: () => void): void {
    this.#stream.write(this.#gathered, done);
    this.#gathered = '';
  }
}
