import { expect, test } from 'vitest';
import { keySetUrlIn } from '../../gateway/identity/provider.ts';
import { sendJson } from '../support/upstream.ts';
import { ACME, openVerifier, testIssuer } from './harness.ts';

const OPENID = '/.well-known/openid-configuration';

async function problemWith(issuer) {
  return (await openVerifier([{ issuer: issuer.url }])).verifier.problem();
}

test.each([
  ['', OPENID],
  ['/', OPENID],
  ['/realms/tools', `/realms/tools${OPENID}`],
  ['', '/.well-known/oauth-authorization-server'],
  ['/oauth2/default/', '/.well-known/oauth-authorization-server/oauth2/default'],
])('an issuer with the path "%s" is discovered at %s', async (path, location) => {
  const issuer = await testIssuer({ path });
  issuer.documents = { [location]: issuer.metadata, '/jwks': issuer.keySet() };
  const { verifier } = await openVerifier([{ issuer: issuer.url }]);
  expect(await verifier.verify(await issuer.token())).toMatchObject(ACME);
});

test('a key set that moves is followed', async () => {
  const issuer = await testIssuer();
  const { clock } = await openVerifier([{ issuer: issuer.url }]);
  issuer.metadata.jwks_uri = `${issuer.origin}/keys?v=2`;
  await clock.advance(300_000);
  expect(issuer.received.at(-1).url).toBe('/keys?v=2');
});

test('a document for another issuer gives no keys, and the problem shows both names', async () => {
  const issuer = await testIssuer();
  issuer.metadata.issuer += '/';
  expect(await problemWith(issuer)).toContain(`is for the issuer "${issuer.url}/", not "${issuer.url}"`);
  expect(issuer.received.map(({ url }) => url)).not.toContain('/jwks');
});

test.each([OPENID, '/jwks'])('a redirect from %s is not followed', async (path) => {
  const issuer = await testIssuer();
  issuer.documents['/moved'] = issuer.documents[path];
  issuer.documents[path] = (response) => sendJson(response, '', 302, { location: '/moved' });
  expect(await problemWith(issuer)).toContain('status 302 (redirects are not followed)');
});

test.each([
  [OPENID, '<html>', 'is not JSON'],
  [OPENID, 'null', 'does not give an "issuer" and a "jwks_uri"'],
  ['/jwks', '{"keys":{}}', 'is not a JWK Set'],
])('%s answering %s is named as the problem', async (path, body, problem) => {
  const issuer = await testIssuer();
  issuer.documents[path] = (response) => sendJson(response, body);
  expect(await problemWith(issuer)).toContain(`${issuer.origin}${path} ${problem}`);
});

test('a key set over a mebibyte is refused', async () => {
  const issuer = await testIssuer();
  issuer.documents['/jwks'] = { ...issuer.keySet(), padding: 'x'.repeat(1024 * 1024) };
  expect(await problemWith(issuer)).toContain('exceeded max size');
});

const REMOTE = 'https://login.example.com/';
const LOOPBACK = 'http://localhost:8080';

test.each([
  [REMOTE, 'https://keys.example.net/jwks'],
  [LOOPBACK, 'http://127.0.0.1:8080/keys'],
  [LOOPBACK, 'http://[::1]/keys'],
])('the document of %s may point at %s', (issuer, url) => {
  expect(keySetUrlIn({ issuer, jwks_uri: url }, issuer)).toBe(url);
});

test.each([
  [REMOTE, 'http://login.example.com/keys', 'without https'],
  [REMOTE, 'http://127.0.0.1/keys', "on the gateway's own machine"],
  [LOOPBACK, 'http://127.0.0.1.example.com/keys', 'without https'],
  [LOOPBACK, 'http://localhost@example.com/keys', 'without https'],
  [LOOPBACK, 'ftp://localhost/keys', 'without https'],
  [LOOPBACK, 'keys', 'without https'],
])('the document of %s may not point at %s', (issuer, url, problem) => {
  expect(() => keySetUrlIn({ issuer, jwks_uri: url }, issuer)).toThrow(problem);
});
