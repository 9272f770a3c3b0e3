import { UpstreamFailure } from '../../../core/denial.ts';
import type { Lease } from '../../budget.ts';

const [LINE_FEED, RETURN, SPACE, OPEN_BRACE] = [0x0a, 0x0d, 0x20, 0x7b];
/** What may come before a message: white space, and the bytes of a byte-order mark. */
const BLANK = new Set([LINE_FEED, RETURN, SPACE, 0x09, 0xef, 0xbb, 0xbf]);
/** Pieces smaller than this cost far more than their bytes to keep, so they are joined. */
const SMALL_BYTES = 1024;

export const NOT_A_MESSAGE = new UpstreamFailure(
  502,
  'the process wrote text to stdout that is not an MCP message: it must log to stderr',
);

/** A message as one line. Some readers also end a line at U+0085, U+2028 or U+2029, which only a string can hold. */
export function asLine(json: string): Buffer {
  const spelt = (end: string) => (end <= '\r' ? ' ' : `\\u${end.charCodeAt(0).toString(16).padStart(4, '0')}`);
  return Buffer.from(`${json.replace(/[\r\n\u0085\u2028\u2029]/g, spelt)}\n`);
}

/** Splits a process's output into lines that begin as a JSON object. A line stays in the chunks that it came in. */
export class LineSplitter {
  #pieces: Buffer[] = [];
  #bytes = 0;

  constructor(
    private readonly maxBytes: number,
    private readonly lease: Lease,
  ) {}

  /** The lines that this chunk completes. Other text is thrown at its first byte: a prompt has no line end. */
  *feed(chunk: Buffer): Iterable<Buffer[]> {
    for (let at = 0; at < chunk.length; ) {
      if (this.#bytes === 0) {
        while (BLANK.has(chunk[at] as number)) at++;
        if (at === chunk.length) return;
        if (chunk[at] !== OPEN_BRACE) throw NOT_A_MESSAGE;
      }
      const end = chunk.indexOf(LINE_FEED, at);
      this.#add(chunk.subarray(at, end === -1 ? chunk.length : end));
      if (end === -1) return;
      const line = this.#pieces;
      this.drop();
      yield line;
      at = end + 1;
    }
  }

  /** Forgets the line that has begun. */
  drop(): void {
    this.#pieces = [];
    this.#bytes = 0;
    this.lease.hold(0);
  }

  #add(piece: Buffer): void {
    this.#bytes += piece.length;
    if (this.#bytes > this.maxBytes) {
      throw new UpstreamFailure(502, `the process wrote a line past "limits.response_bytes" (${this.maxBytes})`);
    }
    this.lease.hold(this.#bytes);
    const last = this.#pieces.at(-1);
    if (last && last.length < SMALL_BYTES) this.#pieces.splice(-1, 1, Buffer.concat([last, piece]));
    else if (piece.length > 0) this.#pieces.push(piece);
  }
}

/** In valid JSON a carriage return is white space, but in an event it would end the line. Changes `line` in place. */
export function blankReturns(line: readonly Buffer[]): void {
  for (const piece of line) {
    const first = piece.indexOf(RETURN);
    for (let at = first; first !== -1 && at < piece.length; at++) if (piece[at] === RETURN) piece[at] = SPACE;
  }
}
