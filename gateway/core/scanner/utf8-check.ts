import { isUtf8 } from 'node:buffer';

const NOTHING = new Uint8Array(0);

/** Validates UTF-8 that arrives in pieces, without decoding it. */
export class Utf8Check {
  /** The last character, if it was not ASCII: it may go on in the next piece. */
  #held: Uint8Array = NOTHING;

  write(piece: Uint8Array): boolean {
    const bytes = this.#held.length > 0 ? Buffer.concat([this.#held, piece]) : piece;
    let cut = bytes.length;
    while (cut > 0 && bytes.length - cut < 4 && (bytes[cut - 1] as number) >= 0x80) {
      if ((bytes[--cut] as number) >= 0xc0) break;
    }
    const whole = cut === bytes.length;
    this.#held = whole ? NOTHING : bytes.subarray(cut);
    return isUtf8(whole ? bytes : bytes.subarray(0, cut));
  }

  end(): boolean {
    return this.#held.length === 0 || isUtf8(this.#held);
  }
}
