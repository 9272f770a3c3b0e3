import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as v2 from '@modelcontextprotocol/client';
import { UnauthorizedError } from '@modelcontextprotocol/sdk/client/auth.js';
import { ClientCredentialsProvider } from '@modelcontextprotocol/sdk/client/auth-extensions.js';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { startFleet } from '../../fixtures/fleet/server.ts';
import { APP, SERVICE, startAuthorizationServer } from '../identity/authorization-server.ts';
import { ROOT, Site } from '../support/site.ts';
import { startUpstream } from '../support/upstream.ts';

const v1 = { Client, ClientCredentialsProvider, StreamableHTTPClientTransport, UnauthorizedError };

let fleet, provider, site, url;

beforeAll(async () => {
  // A client checks that the metadata names the URL it called, so the port must be known before the gateway starts.
  const placeholder = await startUpstream();
  url = new URL('/mcp', placeholder.url);
  fleet = await startFleet();
  provider = await startAuthorizationServer(url.href);
  site = await Site.create({
    settings: {
      listen: url.host,
      resource: url.href,
      upstream: { url: fleet.url },
      issuers: [{ issuer: provider.url, subject_claim: 'sub' }],
    },
    policy: readFileSync(join(ROOT, 'policies/fleet.yaml'), 'utf8'),
  });
  await site.apply(
    { subject: SERVICE.clientId, streams: ['alpha'] },
    { subject: 'user-1', streams: ['beta'] },
    { subject: 'user-2', streams: ['gamma'] },
  );
  await placeholder.close();
  await site.serve();
});
afterAll(() => Promise.all([site.close(), fleet.close(), provider.close()]));

/** What an app keeps between sending its user to sign in and their return. It knows no scope and no provider. */
function appMemory() {
  const kept = { client: { client_id: APP.client_id } };
  const keep = (name) => (value) => {
    kept[name] = value;
  };
  return {
    kept,
    redirectUrl: APP.redirect_uris[0],
    clientMetadata: { redirect_uris: APP.redirect_uris },
    clientInformation: () => kept.client,
    saveClientInformation: keep('client'),
    tokens: () => kept.tokens,
    saveTokens: keep('tokens'),
    codeVerifier: () => kept.verifier,
    saveCodeVerifier: keep('verifier'),
    discoveryState: () => kept.discovery,
    saveDiscoveryState: keep('discovery'),
    redirectToAuthorization: keep('authorizationUrl'),
  };
}

describe.each([
  // With client credentials, the 1.x client does not take its scopes from the metadata.
  { name: '1.x', sdk: v1, service: { scope: 'stream-state cost' }, callback: (query) => query.get('code') },
  { name: '2.x', sdk: v2, callback: (query) => query },
  { name: '2.x negotiating', sdk: v2, options: { versionNegotiation: { mode: 'auto' } }, callback: (query) => query },
])('the official client, $name, goes from the 401 to its own rows', ({ sdk, options, service, callback }) => {
  const transportFor = (authProvider) => new sdk.StreamableHTTPClientTransport(url, { authProvider });

  async function connect(transport) {
    const client = new sdk.Client({ name: 'test', version: '1' }, options);
    onTestFinished(() => client.close());
    await client.connect(transport);
    return client;
  }

  /** The tool needs both classes, so the token must have been asked for with both scopes. */
  async function streamsSeen(authProvider) {
    const client = await connect(transportFor(authProvider));
    const { content } = await client.callTool({ name: 'spend_window', arguments: {} });
    return [...new Set(content[0].text.match(/alpha|beta|gamma|\w+Co\//g))];
  }

  test('with client credentials', async () => {
    expect(await streamsSeen(new sdk.ClientCredentialsProvider({ ...SERVICE, ...service }))).toEqual(['alpha']);
  });

  test('and fetches a new token after a 401, but not after a denial', async () => {
    const credentials = new sdk.ClientCredentialsProvider({ ...SERVICE, ...service });
    const client = await connect(transportFor(credentials));
    const detail = (slug) => client.callTool({ name: 'stream_detail', arguments: { slug } });

    const first = credentials.tokens();
    await expect(detail('beta')).rejects.toMatchObject({ code: -31403 });
    expect(credentials.tokens().access_token).toBe(first.access_token);

    credentials.saveTokens({ ...first, access_token: 'no-longer-good' });
    expect(await detail('alpha')).toMatchObject({ structuredContent: { slug: 'alpha' } });
    expect(credentials.tokens().access_token).not.toBeOneOf([first.access_token, 'no-longer-good']);
  });

  test.each([
    ['user-1', 'beta'],
    ['user-2', 'gamma'],
  ])('with %s signing in through a client id that others share', async (user, stream) => {
    const app = appMemory();
    const transport = transportFor(app);
    await expect(connect(transport)).rejects.toThrow(sdk.UnauthorizedError);
    await transport.finishAuth(callback(await provider.signIn(user, app.kept.authorizationUrl)));
    expect(await streamsSeen(app)).toEqual([stream]);
  });
});
