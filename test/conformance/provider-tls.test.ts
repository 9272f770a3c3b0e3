import { execFileSync, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { expect, onTestFinished, test } from 'vitest';
import { createKey } from '../support/issuer.ts';
import { RESOURCE, Site } from '../support/site.ts';
import { sendJson } from '../support/upstream.ts';

const CERTIFICATE =
  'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=test ' +
  '-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem';

test('keys come over https only from a provider whose certificate is trusted', async ({ skip }) => {
  skip(!process.env.CI && spawnSync('openssl', ['version']).status !== 0, 'openssl is not installed');
  const site = await Site.create();
  onTestFinished(() => site.close());
  execFileSync('openssl', CERTIFICATE.split(' '), { cwd: site.dir, stdio: 'pipe' });

  const key = createKey();
  const tls = { key: readFileSync(site.path('key.pem')), cert: readFileSync(site.path('cert.pem')) };
  const server = createServer(tls, ({ url }, response) =>
    sendJson(response, url === '/jwks' ? { keys: [key.jwk] } : { issuer, jwks_uri: `${issuer}/jwks` }),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const issuer = `https://127.0.0.1:${server.address().port}`;

  site.writeSettings({ issuers: [{ issuer, subject_claim: 'sub' }] });
  await site.enroll('acme', 'alpha');
  const token = await key.sign({
    iss: issuer,
    aud: RESOURCE,
    sub: 'acme',
    scope: 'cost',
    exp: Date.now() / 1000 + 300,
  });
  const me = ({ url }) => fetch(`${url}/.well-known/rowfence/me`, { headers: { authorization: `Bearer ${token}` } });

  const doubting = await site.serve();
  expect((await me(doubting)).status).toBe(503);
  expect(await (await fetch(`${doubting.admin}/readyz`)).text()).toMatch(/self.signed certificate/);

  const trusting = await site.serve({ env: { NODE_EXTRA_CA_CERTS: site.path('cert.pem') } });
  expect((await me(trusting)).status).toBe(200);
});
