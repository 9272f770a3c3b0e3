import { performance } from 'node:perf_hooks';
import { setImmediate } from 'node:timers/promises';
import type { Denial } from '../denial.ts';
import type { Member } from '../scanner/outline.ts';
import { Scanner, type ScanOptions } from '../scanner/scanner.ts';
import { ByteWalker } from '../walker/byte-walker.ts';
import { NOTHING_WATCHED } from '../walker/options.ts';

export interface JsonCheckOptions extends ScanOptions {
  /** When given, a violation is reported here (the first hundred are) and the check goes on. */
  readonly onViolation?: ((violation: Denial) => void) | undefined;
}

/** How long a check works before it lets other requests run. */
const TURN_MS = 1;

/** A message up to this size is checked in one go, whatever the clock says. */
const SMALL_BYTES = 4096;

/**
 * The boundary check over the bytes of one JSON message. The scanner reads them first, and the walker decides
 * whenever the scanner cannot call them clean. Await each call, and leave the chunks as they are: it keeps them.
 */
export class JsonCheck {
  readonly #chunks: Buffer[] = [];
  #scanner: Scanner;
  #walker: ByteWalker | undefined;
  #bytes = 0;
  /** Time worked since the last yield. It adds up across calls, since an await alone lets no I/O through. */
  #workedMs = 0;

  constructor(private readonly options: JsonCheckOptions) {
    this.#scanner = new Scanner(options, this.#chunks);
  }

  async write(chunk: Buffer): Promise<Denial | undefined> {
    if (chunk.length > 0) this.#chunks.push(chunk);
    this.#bytes += chunk.length;
    while (!this.#catchUp(this.#scanner)) await setImmediate();
    if (!this.#scanner.doubts) return undefined;
    const walker = this.#callWalker();
    while (!this.#catchUp(walker)) await setImmediate();
    return walker.denial;
  }

  async end(): Promise<Denial | undefined> {
    if (this.#scanner.isClean()) return undefined;
    const walker = this.#callWalker();
    while (!this.#catchUp(walker)) await setImmediate();
    const denial = walker.end();
    if (denial) return denial;
    // The scan stopped short, and its outline with it.
    this.#scanner = new Scanner({ ...this.options, rules: NOTHING_WATCHED }, this.#chunks);
    while (!this.#catchUp(this.#scanner)) await setImmediate();
    return undefined;
  }

  /** After a clean end: the outlined members of the message, in order. Undefined unless it is one object. */
  outline(): readonly Member[] | undefined {
    return this.#scanner.isClean() ? this.#scanner.outline() : undefined;
  }

  #callWalker(): ByteWalker {
    this.#walker ??= new ByteWalker(this.options, this.#chunks, this.options.onViolation);
    return this.#walker;
  }

  /** Lets a reader work through the bytes so far. False when the turn ran out first. */
  #catchUp(reader: Scanner | ByteWalker): boolean {
    if (this.#bytes <= SMALL_BYTES) {
      while (reader.behind) reader.step();
      return true;
    }
    const turnStart = performance.now() - this.#workedMs;
    while (reader.behind && this.#workedMs < TURN_MS) {
      reader.step();
      this.#workedMs = performance.now() - turnStart;
    }
    if (!reader.behind) return true;
    this.#workedMs = 0;
    return false;
  }
}
