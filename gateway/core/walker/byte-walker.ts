import { TextDecoder } from 'node:util';
import { Denial } from '../denial.ts';
import type { ScanOptions } from '../scanner/scanner.ts';
import { Walker } from './walker.ts';

const STEP_BYTES = 2048;

/** A message of a million foreign rows should not become a million reports. */
const MAX_REPORTS = 100;

/** Puts the bytes of a message to the walker, from the first, when the scanner has doubts. Its verdict is final. */
export class ByteWalker {
  denial: Denial | undefined;

  readonly #decoder = new TextDecoder('utf-8', { fatal: true });
  readonly #walker: Walker;
  #index = 0;
  #at = 0;

  /** With `onViolation`, a name that is not covered is reported there instead of refused. */
  constructor(
    options: ScanOptions,
    private readonly chunks: readonly Buffer[],
    onViolation?: (violation: Denial) => void,
  ) {
    const { rules, maxDepth, lines, covers } = options;
    let reports = 0;
    const report = (violation: Denial) => {
      if (!onViolation) return violation;
      if (reports++ < MAX_REPORTS) onViolation(violation);
      return undefined;
    };
    this.#walker = new Walker({
      ...{ rules, maxDepth, lines, covers, side: 'response' },
      onUnlike: ({ detail }) =>
        report(new Denial('boundary-violation', { ...detail, reason: 'the value does not fit its "like"' })),
      onName: (slug, where) =>
        reports >= MAX_REPORTS || covers(slug)
          ? undefined
          : report(new Denial('boundary-violation', { ...where(), slug })),
    });
  }

  /** Whether there are bytes for {@link step} to read. */
  get behind(): boolean {
    return !this.denial && this.#index < this.chunks.length;
  }

  /** Reads on for a short while. */
  step(): void {
    const chunk = this.chunks[this.#index];
    if (!chunk) return;
    this.denial = this.#walk(chunk.subarray(this.#at, this.#at + STEP_BYTES));
    this.#at += STEP_BYTES;
    if (this.#at < chunk.length) return;
    this.#index++;
    this.#at = 0;
  }

  end(): Denial | undefined {
    this.denial ??= this.#walk(undefined) ?? this.#walker.end();
    return this.denial;
  }

  #walk(bytes: Buffer | undefined): Denial | undefined {
    let text: string;
    try {
      text = this.#decoder.decode(bytes, { stream: bytes !== undefined });
    } catch {
      return new Denial('response-unreadable', { reason: 'The JSON is not valid UTF-8.' });
    }
    return this.#walker.write(text);
  }
}
