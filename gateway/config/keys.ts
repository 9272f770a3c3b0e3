import { createPrivateKey, createPublicKey, generateKeyPairSync, type KeyObject, randomBytes } from 'node:crypto';
import { chmodSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { calculateJwkThumbprint } from 'jose';
import { z } from 'zod';
import { InputError } from './input-error.ts';
import type { Settings } from './settings.ts';

const SIGNING_KEY = 'signing.private.jwk';
const TRUSTED_SUFFIX = '.pub.jwk';
// Not a `.pub.jwk`, so that the key of trial tokens is never trusted to sign a binding.
const TRIAL_PRIVATE = 'trial-token.private.jwk';
const TRIAL_PUBLIC = 'trial-token.verify.jwk';
const SEAL_KEY = 'seal.jwk';

/** A key made elsewhere has no `v`, and is read as the first format. */
const version = z.literal(1).optional();
const publicJwk = z.object({
  v: version,
  kty: z.literal('OKP'),
  crv: z.literal('Ed25519'),
  x: z.base64url().length(43),
});
const privateJwk = publicJwk.extend({ d: z.base64url().length(43) });
const secretJwk = z.object({ v: version, kty: z.literal('oct'), k: z.base64url().min(43) });

/** An Ed25519 key and its RFC 7638 thumbprint. */
export interface NamedKey {
  readonly kid: string;
  readonly key: KeyObject;
}

/** Creates the keys that are missing under `state/keys`, and gives the paths that it wrote. */
export async function createMissingKeys(settings: Settings): Promise<string[]> {
  mkdirSync(keyPath(settings), { recursive: true });
  const written: string[] = [];
  const create = (name: string, mode: number, jwk: object) => {
    const path = keyPath(settings, name);
    if (existsSync(path)) return;
    writeFileSync(path, `${JSON.stringify({ v: 1, ...jwk })}\n`, { flag: 'wx', mode, flush: true });
    // A strict umask would hide a new public key from a gateway that runs as another user.
    chmodSync(path, mode);
    written.push(path);
  };
  const publicHalf = ({ key }: NamedKey) => createPublicKey(key).export({ format: 'jwk' });

  create(SIGNING_KEY, 0o600, newPrivateJwk());
  const signing = await signingKey(settings);
  create(`signing-${signing.kid.slice(0, 8)}${TRUSTED_SUFFIX}`, 0o644, publicHalf(signing));
  create(TRIAL_PRIVATE, 0o600, newPrivateJwk());
  create(TRIAL_PUBLIC, 0o644, publicHalf(await trialSigningKey(settings)));
  create(SEAL_KEY, 0o600, { kty: 'oct', k: randomBytes(32).toString('base64url') });
  return written;
}

/** The private key that signs bindings. Only the commands that write bindings read it. */
export function signingKey(settings: Settings): Promise<NamedKey> {
  return readPrivateKey(keyPath(settings, SIGNING_KEY));
}

/** The public keys whose binding signatures count: `keys.trusted`, else every `*.pub.jwk` under `state/keys`. */
export async function trustedKeys(settings: Settings): Promise<NamedKey[]> {
  const folder = keyPath(settings);
  const paths =
    settings.keys.trusted ??
    (existsSync(folder) ? readdirSync(folder) : [])
      .filter((name) => name.endsWith(TRUSTED_SUFFIX))
      .map((name) => join(folder, name));
  if (paths.length === 0) {
    throw new InputError(`${folder} holds no *${TRUSTED_SUFFIX} key. Run "rowfence init", or list "keys.trusted".`);
  }
  return Promise.all(paths.map(readPublicKey));
}

export function trialSigningKey(settings: Settings): Promise<NamedKey> {
  return readPrivateKey(keyPath(settings, TRIAL_PRIVATE));
}

export function trialVerifyingKey(settings: Settings): Promise<NamedKey> {
  return readPublicKey(keyPath(settings, TRIAL_PUBLIC));
}

/** The secret that replicas share for seals: `keys.seal`, else the `k` of the seal key under `state/keys`. */
export function sealSecret(settings: Settings): string {
  return settings.keys.seal ?? readJwk(keyPath(settings, SEAL_KEY), secretJwk, 'a secret key').k;
}

function keyPath(settings: Settings, name = ''): string {
  return join(settings.state, 'keys', name);
}

async function readPrivateKey(path: string): Promise<NamedKey> {
  const jwk = readJwk(path, privateJwk, 'a private Ed25519 key');
  return { kid: await calculateJwkThumbprint(jwk), key: createPrivateKey({ key: jwk, format: 'jwk' }) };
}

async function readPublicKey(path: string): Promise<NamedKey> {
  const jwk = readJwk(path, publicJwk, 'a public Ed25519 key');
  return { kid: await calculateJwkThumbprint(jwk), key: createPublicKey({ key: jwk, format: 'jwk' }) };
}

function readJwk<T>(path: string, schema: z.ZodType<T>, what: string): T {
  if (!existsSync(path)) throw new InputError(`${path} is missing. Restore it, or run "rowfence init" to create keys.`);
  const text = new TextDecoder().decode(readFileSync(path));
  try {
    return schema.parse(JSON.parse(text));
  } catch {
    // The parser's own message could quote the key.
    throw new InputError(`${path} is not ${what} in JWK form, format 1. Restore it from a backup.`);
  }
}

/** By way of PEM: Node can deadlock if the job that made a key object is collected while that key is exported. */
function newPrivateJwk() {
  const { privateKey } = generateKeyPairSync('ed25519', {
    privateKeyEncoding: { type: 'pkcs8', format: 'pem' },
    publicKeyEncoding: { type: 'spki', format: 'pem' },
  });
  return createPrivateKey(privateKey).export({ format: 'jwk' });
}
