import { areEqual, roughHash } from './bytes.ts';

const SLOT_BITS = 6;
const BACKSLASH = 0x5c;
const QUOTE = 0x22;

/**
 * Bytes that were found to spell a covered name. They cannot spell another at a different level of embedding, since
 * they include the closing quote, which each level writes differently.
 */
interface Spelling {
  readonly view: DataView;
  readonly start: number;
  readonly length: number;
}

/** Judges names from their bytes. Rows repeat a few names, so it remembers those it has passed. */
export class Names {
  readonly #passed = new Array<Spelling | undefined>(1 << SLOT_BITS);

  constructor(private readonly covers: (name: string) => boolean) {}

  /** Takes the same range as {@link textOf}, and a view of the same bytes. */
  pass(bytes: Buffer, view: DataView, start: number, end: number, embedding: number): boolean {
    const length = end - start;
    const slot = roughHash(view, start, end) >>> (32 - SLOT_BITS);
    const known = this.#passed[slot];
    if (known?.length === length && areEqual(known.view, known.start, view, start, length)) return true;

    const name = textOf(bytes, start, end, embedding);
    if (name !== '' && !this.covers(name)) return false;
    this.#passed[slot] = { view, start, length };
    return true;
  }
}

/**
 * Decodes a number or a string's content that lies inside `embedding` levels of embedded JSON. The range includes
 * the character that follows, such as the closing quote, because an escape can make that any number of bytes.
 */
export function textOf(bytes: Buffer, start: number, end: number, embedding: number): string {
  let plain = start;
  while (plain < end - 1 && bytes[plain] !== BACKSLASH) plain++;
  // The usual case has no escape, but for the one that the closing quote has in embedded JSON.
  const usual = embedding <= 1 && plain === end - 1 - embedding && bytes[end - 1] === QUOTE;
  if (usual) return bytes.toString('utf8', start, plain);
  let text = bytes.toString('utf8', start, end);
  for (let level = 0; level < embedding; level++) text = JSON.parse(`"${text}"`);
  return JSON.parse(`"${text.slice(0, -1)}"`);
}
