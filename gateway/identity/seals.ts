import { createCipheriv, createHmac, createSecretKey, hkdfSync, type KeyObject, timingSafeEqual } from 'node:crypto';
import type { Sealer, SealKind } from '../core/mcp/handles.ts';

const VERSION = 'v1.';
const TAG_BYTES = 16;

/**
 * Binds the upstream's handles to one caller, holding no state. It is a synthetic-IV construction: an HMAC of the
 * kind, the owner and the content is both the tag and the counter block that encrypts the content. So equal inputs
 * give equal seals, which clients that compare task ids need, and a seal shows only the length of its content.
 */
export class Seals implements Sealer {
  readonly #tagKey: KeyObject;
  readonly #cipherKey: KeyObject;

  /** Each `server` has keys of its own. */
  constructor(secret: string, server = '') {
    const derive = (use: string) =>
      createSecretKey(Buffer.from(hkdfSync('sha256', secret, '', `rowfence seal ${VERSION}${use}${server}`, 32)));
    this.#tagKey = derive('tag');
    this.#cipherKey = derive('cipher');
  }

  /** The result is URL-safe, visible ASCII. */
  seal(kind: SealKind, owner: string, content: readonly string[]): string {
    const plain = Buffer.from(JSON.stringify(content));
    const tag = this.#tag(kind, owner, plain);
    return encode(Buffer.concat([tag, this.#applyKeystream(tag, plain)]));
  }

  /** The content, if `sealed` is exactly what {@link seal} gave for this kind and owner. */
  open(kind: SealKind, owner: string, sealed: string): string[] | undefined {
    const bytes = Buffer.from(sealed.slice(VERSION.length), 'base64url');
    // The decoder forgives padding, stray characters and unused bits, which would give one handle many spellings.
    if (bytes.length <= TAG_BYTES || encode(bytes) !== sealed) return undefined;
    const tag = bytes.subarray(0, TAG_BYTES);
    const plain = this.#applyKeystream(tag, bytes.subarray(TAG_BYTES));
    if (!timingSafeEqual(tag, this.#tag(kind, owner, plain))) return undefined;
    return JSON.parse(plain.toString()) as string[];
  }

  #tag(kind: SealKind, owner: string, plain: Buffer): Buffer {
    // A JSON array marks its own end, so no part of the owner can pass for content.
    const context = JSON.stringify([kind, owner]);
    return createHmac('sha256', this.#tagKey).update(context).update(plain).digest().subarray(0, TAG_BYTES);
  }

  /** Counter mode is its own inverse. */
  #applyKeystream(tag: Buffer, bytes: Buffer): Buffer {
    return createCipheriv('aes-256-ctr', this.#cipherKey, tag).update(bytes);
  }
}

function encode(bytes: Buffer): string {
  return VERSION + bytes.toString('base64url');
}
