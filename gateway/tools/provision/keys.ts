import { hash, timingSafeEqual } from 'node:crypto';
import type { ProvisionSettings } from '../../config/provision-file.ts';
import { Slice } from '../../core/access/slice.ts';
import { grantsOf } from '../../store/bindings/row.ts';
import { Refusal } from './refusal.ts';

/** Who is calling, and which names are theirs to grant. It does not hold the secret. */
export class Key {
  readonly #within: Slice;

  constructor(
    readonly name: string,
    within: readonly string[],
  ) {
    this.#within = new Slice(within.map((covering) => ({ name: covering, capability: 'admin' })));
  }

  /** The first name of `streams`, each `NAME[=CAPABILITY]`, that the key's `within` does not cover. */
  outside(streams: readonly string[]): string | undefined {
    return grantsOf({ streams }).find(({ name }) => !this.#within.covers(name, 'admin'))?.name;
  }
}

export class Keys {
  readonly #keys: readonly { readonly digest: Buffer; readonly key: Key }[];

  constructor(keys: ProvisionSettings['keys']) {
    this.#keys = keys.map(({ name, secret, within }) => ({ digest: digestOf(secret), key: new Key(name, within) }));
  }

  /** Digests are compared, all of them and in full, so the time shows neither a secret's text nor its length. */
  identify(authorization = ''): Key {
    const offered = digestOf(/^Bearer +(\S+)$/i.exec(authorization)?.[1] ?? '');
    const [found] = this.#keys.filter(({ digest }) => timingSafeEqual(digest, offered));
    if (found) return found.key;
    throw new Refusal(401, 'Send the secret of one of "provision.keys", as "Authorization: Bearer SECRET".', {
      'www-authenticate': 'Bearer realm="rowfence provision"',
    });
  }
}

function digestOf(secret: string): Buffer {
  return hash('sha256', secret, 'buffer');
}
