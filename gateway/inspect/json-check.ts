import { setImmediate } from 'node:timers/promises';
import { TextDecoder } from 'node:util';
import { Denial } from '../rules/denial.ts';
import type { WalkRules } from '../rules/walk-rules.ts';
import { Walker } from '../rules/walker.ts';
import { type Member, outlineOf } from './outline.ts';

export interface JsonCheckOptions {
  readonly rules: WalkRules;
  readonly maxDepth: number;
  /** Whether the bytes are any number of documents, as JSON Lines is, rather than exactly one. */
  readonly lines: boolean;
  covers(name: string): boolean;
  /** When given, a violation is reported here and the check goes on. */
  readonly onViolation?: ((violation: Denial) => void) | undefined;
}

const PIECE_BYTES = 4096;

/** The boundary check over the bytes of one JSON message. */
export class JsonCheck {
  readonly #chunks: Buffer[] = [];
  readonly #decoder = new TextDecoder('utf-8', { fatal: true });
  readonly #walker: Walker;

  constructor({ rules, maxDepth, lines, covers, onViolation }: JsonCheckOptions) {
    this.#walker = new Walker({
      rules,
      maxDepth,
      lines,
      side: 'response',
      onName(slug, where) {
        if (covers(slug)) return undefined;
        const violation = new Denial('boundary-violation', { ...where(), slug });
        onViolation?.(violation);
        return onViolation ? undefined : violation;
      },
    });
  }

  async write(chunk: Buffer): Promise<Denial | undefined> {
    if (chunk.length > 0) this.#chunks.push(chunk);
    for (let at = 0; at < chunk.length; at += PIECE_BYTES) {
      if (at > 0) await setImmediate();
      const denial = this.#walk(chunk.subarray(at, at + PIECE_BYTES));
      if (denial) return denial;
    }
    return undefined;
  }

  async end(): Promise<Denial | undefined> {
    return this.#chunks.length === 0 ? undefined : (this.#walk(undefined) ?? this.#walker.end());
  }

  /** After a clean end: the members of the document, if it is one object. */
  outline(): readonly Member[] | undefined {
    return outlineOf(this.#chunks);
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
