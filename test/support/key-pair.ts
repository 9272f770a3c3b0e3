import { createPrivateKey, createPublicKey, generateKeyPairSync } from 'node:crypto';

/** By way of PEM: Node can deadlock if the job that made a key object is collected while that key is exported. */
export function keyPair(type, options = {}) {
  const { privateKey, publicKey } = generateKeyPairSync(type, {
    ...options,
    privateKeyEncoding: { type: 'pkcs8', format: 'pem' },
    publicKeyEncoding: { type: 'spki', format: 'pem' },
  });
  return { privateKey: createPrivateKey(privateKey), publicKey: createPublicKey(publicKey) };
}
