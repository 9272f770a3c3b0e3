import { randomUUID } from 'node:crypto';
import { SignJWT } from 'jose';
import { keyPair } from './key-pair.ts';
import { RESOURCE } from './site.ts';
import { sendJson, startUpstream } from './upstream.ts';

const CURVES = { ES256: 'P-256', ES384: 'P-384', ES512: 'P-521' };

function generatePair(alg) {
  if (alg in CURVES) return keyPair('ec', { namedCurve: CURVES[alg] });
  return alg.startsWith('Ed') ? keyPair('ed25519') : keyPair('rsa', { modulusLength: 2048 });
}

/** A new signing key. `jwk` is its public half; `sign` adds nothing to the claims. */
export function createKey(alg = 'ES256', kid = randomUUID()) {
  const { privateKey, publicKey } = generatePair(alg);
  return {
    kid,
    privateKey,
    jwk: { ...publicKey.export({ format: 'jwk' }), kid, use: 'sig' },
    sign: (claims, header = {}) => new SignJWT(claims).setProtectedHeader({ alg, kid, ...header }).sign(privateKey),
  };
}

/**
 * An identity provider on loopback that serves its discovery document and key set.
 *
 *     const issuer = await startIssuer();
 *     const site = await Site.create({ settings: { issuers: [issuer.entry] } });
 *     const token = await issuer.token({ sub: 'acme', scope: 'cost' });
 *
 * Assign `keys` to rotate (the first one signs), `down` to have it answer 503, and `documents[path]` to serve another
 * document or, with a function, any answer. `received` lists its requests.
 */
export async function startIssuer({ alg = 'ES256', path = '' } = {}) {
  const server = await startUpstream((request, response) => {
    const document = issuer.documents[request.url];
    if (issuer.down || !document) sendJson(response, {}, issuer.down ? 503 : 404);
    else if (typeof document === 'function') document(response);
    else sendJson(response, document);
  });
  const url = server.url + path;
  const metadata = { issuer: url, jwks_uri: `${server.url}/jwks` };
  const issuer = {
    url,
    origin: server.url,
    metadata,
    entry: { issuer: url, subject_claim: 'sub' },
    keys: [createKey(alg)],
    down: false,
    received: server.received,
    documents: {
      [`${path.replace(/\/$/, '')}/.well-known/openid-configuration`]: metadata,
      '/jwks': (response) => sendJson(response, issuer.keySet()),
    },
    keySet: () => ({ keys: issuer.keys.map((key) => key.jwk) }),
    /** A token that is good for an hour. A claim given as `undefined` is left out. */
    token(claims = {}, { key = issuer.keys[0], header = {} } = {}) {
      const exp = Math.floor(Date.now() / 1000) + 3600;
      return key.sign({ iss: url, aud: RESOURCE, sub: 'acme', scope: 'stream-state cost', exp, ...claims }, header);
    },
    close: server.close,
  };
  return issuer;
}
