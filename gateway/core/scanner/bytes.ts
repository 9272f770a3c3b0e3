/** Byte loops that take four bytes at a time, which only a DataView can do at any offset. */

export function viewOf(bytes: Buffer): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

/**
 * The offset of the first quote, backslash or control character from `start` on. It may stop up to three bytes short
 * of `end` without having found one.
 */
export function nextSpecial(view: DataView, start: number, end: number): number {
  let at = start;
  for (; at + 4 <= end; at += 4) {
    const word = view.getInt32(at, true);
    // Subtracting n from each byte sets the top bit of one that was below n. A borrow can mark later bytes too, but
    // never an earlier one. Flipping bit 1 moves the quote (0x22) to 0x20, right after the control characters.
    const quoteOrControl = ((word ^ 0x02020202) - 0x21212121) | 0;
    const backslash = ((word ^ 0x5c5c5c5c) - 0x01010101) | 0;
    const marks = (quoteOrControl | backslash) & ~word & 0x80808080;
    if (marks !== 0) return at + ((31 - Math.clz32(marks & ((0 - marks) | 0))) >> 3);
  }
  return at;
}

/** A hash of a range's length and its two ends, well mixed in its high bits. The range is not empty. */
export function roughHash(view: DataView, start: number, end: number): number {
  const ends = end - start < 4 ? view.getUint8(start) : view.getInt32(start, true) + view.getInt32(end - 4, true) * 31;
  return Math.imul((ends + end - start) | 0, 0x9e3779b1);
}

export function areEqual(a: DataView, aStart: number, b: DataView, bStart: number, length: number): boolean {
  let at = 0;
  for (; at + 4 <= length; at += 4) {
    if (a.getInt32(aStart + at, true) !== b.getInt32(bStart + at, true)) return false;
  }
  for (; at < length; at++) {
    if (a.getUint8(aStart + at) !== b.getUint8(bStart + at)) return false;
  }
  return true;
}
