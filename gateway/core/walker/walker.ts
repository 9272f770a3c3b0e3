import type { Denial } from '../denial.ts';
import type { WalkOptions } from './options.ts';
import { Position } from './position.ts';
import { Reader } from './reader.ts';

/** The parser returns all the tokens of its input at once, so this bounds how many exist. */
const PIECE_LENGTH = 16_384;

/** Finds the names in JSON text that arrives in pieces. Once it has refused, it keeps giving that denial. */
export class Walker {
  readonly #reader: Reader;
  #denial: Denial | undefined;

  constructor(options: WalkOptions) {
    this.#reader = new Reader(options, new Position(options), 0);
  }

  write(text: string): Denial | undefined {
    for (let at = 0; at < text.length && !this.#denial; at += PIECE_LENGTH) {
      this.#denial = this.#reader.write(text.slice(at, at + PIECE_LENGTH));
    }
    return this.#denial;
  }

  end(): Denial | undefined {
    this.#denial ??= this.#reader.end();
    return this.#denial;
  }
}

/** Walks a whole text. */
export function walkText(text: string, options: WalkOptions): Denial | undefined {
  const walker = new Walker(options);
  return walker.write(text) ?? walker.end();
}
