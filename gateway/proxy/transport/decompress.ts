import { pipeline, type Transform } from 'node:stream';
import { createBrotliDecompress, createGunzip, createInflate } from 'node:zlib';
import { Denial } from '../../core/denial.ts';

const OPTIONS = { chunkSize: 64 * 1024 };
const DECODERS: ReadonlyMap<string, () => Transform> = new Map<string, () => Transform>([
  ['gzip', () => createGunzip(OPTIONS)],
  ['x-gzip', () => createGunzip(OPTIONS)],
  ['deflate', () => createInflate(OPTIONS)],
  ['br', () => createBrotliDecompress(OPTIONS)],
]);

/** A body without its content encoding. It is decoded only as fast as it is read, so a bomb stops at the size limit. */
export function decompressed(
  body: AsyncIterable<Buffer>,
  encoding: string | string[] | undefined,
): AsyncIterable<Buffer> {
  const name = String(encoding ?? '')
    .trim()
    .toLowerCase();
  return name === '' || name === 'identity' ? body : decode(body, name);
}

async function* decode(body: AsyncIterable<Buffer>, name: string): AsyncIterable<Buffer> {
  const rest = body[Symbol.asyncIterator]();
  const first = await rest.next();
  if (first.done) return;
  const decoder = DECODERS.get(name)?.();
  if (!decoder) throw new Denial('response-unreadable', { reason: 'the content encoding is unknown', got: name });
  decoder.write(first.value);
  try {
    // The iteration below meets any error, so the callback has nothing to do.
    yield* pipeline({ [Symbol.asyncIterator]: () => rest }, decoder, () => {});
  } catch (error) {
    if (!(error instanceof Error)) throw error;
    // Both are the one denial to the caller.
    const endsEarly = (error as NodeJS.ErrnoException).code === 'Z_BUF_ERROR';
    throw new Denial(endsEarly ? 'upstream-error' : 'response-unreadable', { reason: `${name}: ${error.message}` });
  }
}
