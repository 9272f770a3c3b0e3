import type { Denial } from '../denial.ts';
import type { Member } from '../scanner/outline.ts';
import { Scanner, type ScanOptions } from '../scanner/scanner.ts';
import { ByteWalker } from '../walker/byte-walker.ts';
import { NOTHING_WATCHED } from '../walker/options.ts';
import { type Pause, STEP_LENGTH } from '../work.ts';

export interface JsonCheckOptions extends ScanOptions {
  /** When given, a violation is reported here (the first hundred are) and the check goes on. */
  readonly onViolation?: ((violation: Denial) => void) | undefined;
  readonly pause?: Pause;
}

/**
 * The boundary check over the bytes of one JSON message. The scanner reads them first, and the walker decides
 * whenever the scanner cannot call them clean. Await each call, and leave the chunks as they are: it keeps them.
 */
export class JsonCheck {
  readonly #chunks: Buffer[] = [];
  #scanner: Scanner;
  #walker: ByteWalker | undefined;
  #bytes = 0;

  constructor(private readonly options: JsonCheckOptions) {
    this.#scanner = new Scanner(options, this.#chunks);
  }

  async write(chunk: Buffer): Promise<Denial | undefined> {
    if (chunk.length > 0) this.#chunks.push(chunk);
    this.#bytes += chunk.length;
    await this.#catchUp(this.#scanner);
    if (!this.#scanner.doubts) return undefined;
    const walker = this.#callWalker();
    await this.#catchUp(walker);
    return walker.denial;
  }

  async end(): Promise<Denial | undefined> {
    if (this.#scanner.isClean()) return undefined;
    const walker = this.#callWalker();
    await this.#catchUp(walker);
    const denial = walker.end();
    if (denial) return denial;
    // The scan stopped short, and its outline with it.
    this.#scanner = new Scanner({ ...this.options, rules: NOTHING_WATCHED }, this.#chunks);
    await this.#catchUp(this.#scanner);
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

  /** Lets a reader work through the bytes so far. */
  async #catchUp(reader: Scanner | ByteWalker): Promise<void> {
    while (reader.behind) {
      const turn = this.#bytes > STEP_LENGTH && this.options.pause?.();
      if (turn) await turn;
      reader.step();
    }
  }
}
