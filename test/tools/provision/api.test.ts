import { execFileSync } from 'node:child_process';
import { readFileSync, rmSync } from 'node:fs';
import SwaggerParser from '@apidevtools/swagger-parser';
import { Ajv2020 } from 'ajv/dist/2020.js';
import { OpenAPIClientAxios } from 'openapi-client-axios';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { loadSettings } from '../../../gateway/config/settings-file.ts';
import { binding, StoreSite } from '../../store/bindings/stores.ts';
import { rowfence, Site } from '../../support/site.ts';
import { until } from '../../support/waiting.ts';
import { PROVISION, provision, SECRETS } from './harness.ts';

const ACME = { streams: ['customers/acme/'] };
const PARTNER = { token: SECRETS.PARTNER_KEY };
const names = (count, prefix = 'customers/name-') => Array.from({ length: count }, (_, n) => `${prefix}${n}`);

function expectProblem(answer, status, detail = '') {
  expect([answer.status, answer.headers['content-type']], answer.text).toEqual([status, 'application/problem+json']);
  expect(answer.json()).toMatchObject({ status, title: expect.any(String), detail: expect.stringContaining(detail) });
}

describe('one process', () => {
  let site;
  let api;
  const stored = () => readFileSync(site.path('.rowfence/bindings.jsonl'), 'utf8');

  beforeAll(async () => {
    site = await Site.create({ settings: { provision: PROVISION } });
    await site.apply(
      { subject: 'staff', streams: ['*'] },
      { subject: 'mixed', streams: ['customers/acme/', 'internal'] },
      { kind: 'role-grant', subject: 'customers/wide/', streams: names(1000, 'shared/') },
    );
    api = await provision(site);
  });
  afterAll(() => site.close());

  test('only a whole key opens it, and no key is ever logged or stored', async () => {
    const key = SECRETS.SIGNUP_KEY;
    const wrong = ['', 'Bearer', key, `Basic ${key}`, `Bearer ${key}x`, `Bearer ${key.slice(0, -1)}`];
    for (const authorization of [...wrong, 'Bearer ${SIGNUP_KEY}']) {
      const answer = await api.send('PUT', `/v1/bindings/${key}?key=${key}`, {
        body: ACME,
        headers: { authorization },
      });
      expectProblem(answer, 401);
      expect(answer.headers['www-authenticate']).toMatch(/^Bearer /);
    }
    await api.show(key);
    await api.put('logged', ACME, { headers: { authorization: `bearer ${key}` } });
    const line = await until(() => api.log.find(({ subject }) => subject === 'logged'));
    expect(line).toMatchObject({ method: 'PUT', status: 201, key: 'signup', issuer: 'local', row: 4 });
    expect(JSON.stringify([api.log, api.events, stored()])).not.toContain(key.slice(0, -1));
  });

  test('a key grants nothing outside "within"', async () => {
    await api.put('within', ACME);
    const before = stored();
    for (const name of ['*', 'customers', 'customers-2/a', 'Customers/a', 'partners/a', 'catalog']) {
      expectProblem(await api.put('within', { streams: name === '*' ? [name] : [...ACME.streams, name] }), 403, name);
      expectProblem(await api.patch('within', { grant: [name] }), 403, name);
      expectProblem(await api.patch('within', { ungrant: [name] }), 403, name);
    }
    expectProblem(await api.put('within', { streams: ['customers/../internal'] }), 400);
    expectProblem(await api.put('under', { streams: ['catalog/a'] }, PARTNER), 403);
    expect(stored()).toBe(before);
  });

  test('a key neither sees nor changes a subject that holds anything else, or last did', async () => {
    await api.put('emptied', { streams: ['catalog'] }, PARTNER);
    expect((await api.patch('emptied', { ungrant: ['catalog'] }, PARTNER)).json().streams).toEqual([]);
    const before = stored();
    const unknown = await api.show('unknown');
    const listed = (await api.list()).json().bindings.map(({ subject }) => subject);
    for (const subject of ['staff', 'mixed', 'emptied']) {
      expect([(await api.show(subject)).text, listed.includes(subject)]).toEqual([unknown.text, false]);
      expectProblem(await api.put(subject, ACME), 403);
      expectProblem(await api.patch(subject, { ungrant: ACME.streams }), 403);
      expectProblem(await api.revoke(subject), 403);
    }
    expectProblem(await api.revoke('customers/wide/'), 404);
    expect(stored()).toBe(before);
    expect((await api.patch('emptied', { grant: ['partners/a'] }, PARTNER)).status).toBe(200);
  });

  test.each(['auth0|7', 'dana@example.com', 'repo:org/name:ref', 'a//b/', 'é 株?#%2F+', '__proto__'])(
    'the subject %s stays as it is',
    async (subject) => {
      expect((await api.put(subject, ACME)).json().subject).toBe(subject);
      const unescaped = encodeURIComponent(subject).replace(/%2F|%7C|%40|%3A|%2B/g, decodeURIComponent);
      expect((await api.get(`/v1/bindings/${unescaped}`, { token: SECRETS.SIGNUP_KEY })).json().subject).toBe(subject);
    },
  );

  test('ETags follow RFC 9110, and one that cannot be read is refused', async () => {
    const { etag } = (await api.put('tagged', ACME)).headers;
    const given = (name, value) => ({ headers: { [name]: value } });
    expect((await api.show('tagged', given('if-none-match', `W/${etag}`))).status).toBe(304);
    for (const stale of ['"other"', `W/${etag}`])
      expectProblem(await api.revoke('tagged', given('if-match', stale)), 412);
    for (const bad of [etag.slice(1, -1), '']) expectProblem(await api.revoke('tagged', given('if-match', bad)), 400);
    expectProblem(await api.put('never', ACME, given('if-match', '*')), 412);
    const matching = given('if-match', `"other", ${etag}`);
    expect((await api.patch('tagged', { grant: ['customers/b'] }, matching)).status).toBe(200);
    await api.put('tagged', ACME);
    expectProblem(await api.patch('tagged', { grant: ['customers/b'] }, matching), 412);
    expect((await api.revoke('tagged', given('if-match', '*'))).status).toBe(204);
    expect((await api.put('tagged', ACME)).status).toBe(201);
  });

  test('bad input is named, and writes nothing', async () => {
    await api.put('full', { streams: names(10_000) });
    const before = stored();
    const huge = JSON.stringify({ ...ACME, tenant: 'x'.repeat(2 ** 20) });
    const headers = { connection: 'keep-alive' };
    for (const [method, path, options, status, detail] of [
      ['PUT', '/a', { body: '{"streams":' }, 400, 'one JSON object'],
      ['PUT', '/a', { body: Buffer.from('{"streams":["customers/a"],"tenant":"\xe9"}', 'latin1') }, 400, 'UTF-8'],
      ['PUT', '/a', { body: [] }, 400, 'body: must be a map'],
      ['PUT', '/a', { body: {} }, 400, 'streams: is required'],
      ['PUT', '/a', { body: { streams: [] } }, 400, 'streams: must not be empty'],
      ['PUT', '/a', { body: { ...ACME, kind: 'role-grant' } }, 400, '"kind"'],
      ['PUT', '/a', { body: { ...ACME, expires: '2020-01-01' } }, 400, 'has passed'],
      ['PUT', '/a', { body: { ...ACME, tenant: 'a\nb' } }, 400, 'tenant: '],
      ['PUT', '/a', { body: { streams: ['customers/a=owner'] } }, 400, 'not a capability'],
      ['PUT', '/a', { body: { streams: names(10_001) } }, 400, 'at most 10000'],
      ['PUT', '/a', { body: { streams: [`customers/${'a'.repeat(512)}`] } }, 400, 'at most 512'],
      ['PUT', '/a', { body: huge, headers }, 413, '1048576'],
      ['PUT', '/a', { body: huge, headers: { ...headers, 'transfer-encoding': 'chunked' } }, 413, '1048576'],
      ['PUT', '/', { body: ACME }, 400, 'subject: it is empty'],
      ['PUT', '/%ff', { body: ACME }, 400, 'percent-encoded'],
      ['PUT', '/a#b', { body: ACME }, 400, 'percent-encoded'],
      ['PUT', '/a%0A', { body: ACME }, 400, 'control character'],
      ['PUT', `/${'a'.repeat(2049)}`, { body: ACME }, 400, 'longer than 2048'],
      ['PUT', '/a?issuer=other', { body: ACME }, 400, 'issuer: "other" is not configured'],
      ['PUT', '/a?isuer=local', { body: ACME }, 400, '"isuer"'],
      ['PUT', '/a?issuer=other&issuer=local', { body: ACME }, 400, 'once'],
      ['PATCH', '/full', { body: {} }, 400, 'give "grant"'],
      ['PATCH', '/full', { body: { grant: ['customers/a'], ungrant: ['customers/a'] } }, 400, 'both'],
      ['PATCH', '/full', { body: { ungrant: ['customers/a=write'] } }, 400, 'Leave the capability out'],
      ['PATCH', '/full', { body: { grant: ['customers/one-more'] } }, 400, 'more than 10000 names'],
      ['POST', '/a', { body: ACME }, 405, 'PUT'],
      ['DELETE', '', {}, 405, 'GET'],
      ['GET', '?limit=1001', {}, 400, 'limit: must be at most 1000'],
      ['GET', '?limit=all', {}, 400, 'limit: must be a number'],
      ['GET', '?cursor=abcd', {}, 400, 'cursor: '],
      ['GET', '2', {}, 404, 'no such path'],
    ]) {
      const answer = await api.send(method, `/v1/bindings${path}`, { token: SECRETS.SIGNUP_KEY, ...options });
      expectProblem(answer, status, detail);
    }
    expect(stored()).toBe(before);
  });

  test('pages hold each lasting subject once, while others come and go', async () => {
    const lasting = names(25, 'page-');
    const put = (subject) => api.put(subject, { streams: ['partners/a'] }, PARTNER);
    await Promise.all(lasting.map(put));
    const seen = [];
    for (let query = '?limit=4'; query; ) {
      const { bindings, next } = (await api.list(query, PARTNER.token)).json();
      expect(bindings.length === 4 || next === null).toBe(true);
      seen.push(...bindings.map(({ subject }) => subject));
      await Promise.all([put(`early-${seen.length}`), api.revoke(bindings.at(-1).subject, PARTNER)]);
      query = next && `?limit=4&cursor=${next}`;
    }
    expect(seen.filter((subject) => subject.startsWith('page-'))).toEqual(lasting.sort());
  });

  test('it says when a slice cannot be sent, under the policy as it is now', async () => {
    const tooLarge = [expect.stringMatching(/more than 8000 bytes.*slice-not-sendable/)];
    const warningsOf = async (pending) => (await pending).json().warnings;
    expect(await warningsOf(api.put('wide', { streams: names(1000) }))).toEqual(tooLarge);
    expect(await warningsOf(api.patch('wide', { grant: ['customers/'] }))).toEqual([]);
    expect(await warningsOf(api.patch('wide', { grant: ['customers/wide/=admin'] }))).toEqual(tooLarge);
    expect(await warningsOf(api.patch('wide', { ungrant: ['customers/wide/'] }))).toEqual([
      expect.stringContaining('customers/wide/ is still held at read'),
    ]);
    site.writePolicy({ slice: { format: 'list' } });
    await until(async () => (await warningsOf(api.show('wide')))[0]?.includes('cannot carry a branch (customers/)'));
  });

  test('its description is valid, and a client generated from it gets the answers that it describes', async () => {
    const definition = (await api.get('/openapi.json')).json();
    const { paths } = await SwaggerParser.validate(structuredClone(definition));
    const headers = { authorization: `Bearer ${SECRETS.SIGNUP_KEY}` };
    const axiosConfigDefaults = { baseURL: api.url, proxy: false, validateStatus: null, headers };
    const client = await new OpenAPIClientAxios({ definition, axiosConfigDefaults }).init();
    const operations = Object.values(paths).flatMap((path) => Object.values(path).filter((one) => one.operationId));
    const ajv = new Ajv2020({ validateFormats: false });
    const unused = new Set(operations.map(({ operationId }) => operationId));
    async function call(id, status, parameters, body) {
      unused.delete(id);
      const answer = await client[id](parameters, body);
      const { responses, requestBody } = operations.find(({ operationId }) => operationId === id);
      expect([answer.status, status in responses]).toEqual([status, true]);
      if (body) expect(ajv.validate(requestBody.content['application/json'].schema, body)).toBe(status !== 400);
      if (answer.data === '') return expect(responses[status].content).toBeUndefined();
      const { schema } = responses[status].content[answer.headers['content-type'].split(';')[0]];
      expect(ajv.validate(schema, answer.data) || ajv.errors).toBe(true);
      for (const member of schema.properties ? Object.keys(answer.data) : [])
        expect(schema.properties).toHaveProperty(member);
      return answer.data;
    }

    const who = { subject: 'org/1|dana@example.com', issuer: 'local' };
    const enrolment = { ...ACME, tenant: 'Acme', expires: '30d', redirect_uri: null };
    const { etag } = await call('putBinding', 201, { ...who, 'If-None-Match': '*' }, enrolment);
    await call('putBinding', 412, { ...who, 'If-None-Match': '*' }, enrolment);
    await call('putBinding', 403, who, { streams: ['internal'] });
    await call('patchBinding', 400, who, {});
    await call('patchBinding', 200, { ...who, 'If-Match': etag }, { grant: ['customers/b=write'] });
    expect(await call('getBinding', 200, who)).toMatchObject({ ...who, streams: { length: 2 } });
    const { next } = await call('listBindings', 200, { limit: 1 });
    expect((await call('listBindings', 200, { cursor: next })).next).toBeNull();
    await call('deleteBinding', 204, who);
    await call('getBinding', 404, who);
    await Promise.all([call('getHealth', 200), call('getReadiness', 200)]);
    expect([...unused]).toEqual([]);
  });
});

test('with several issuers, ?issuer= picks one, and a subject of several claims has one spelling', async () => {
  const login = { issuer: 'https://login.example.com/', subject_claim: ['org', 'sub'], jwks: 'jwks.json' };
  const site = await StoreSite.create({ settings: { provision: PROVISION, issuers: [{ local: true }, login] } });
  await site.add(binding('acme', 'customers/a=read'), {
    ...binding('lapsed', 'internal=read'),
    expires: '2020-01-01T00:00:00Z',
  });
  const api = await provision(site);
  const query = `?issuer=${encodeURIComponent(login.issuer)}`;
  expectProblem(await api.put('acme', ACME), 400, 'issuer: required');
  expect((await api.put('[ "org_1", 7 ]', ACME, { query })).status).toBe(201);
  const subjects = async (filter) => (await api.list(filter)).json().bindings.map(({ subject }) => subject);
  expect([await subjects(query), await subjects()]).toEqual([['["org_1","7"]'], ['["org_1","7"]', 'acme']]);
  expectProblem(await api.patch('lapsed', { grant: ACME.streams }, { query: '?issuer=local' }), 404);
});

test.each([
  ['its own', (tls) => ({ provision: { ...PROVISION, tls } })],
  ["the listener's", (tls) => ({ provision: PROVISION, tls })],
])('it speaks TLS with %s certificate', async (_, settingsWith) => {
  const site = await StoreSite.create({ settings: settingsWith({ cert: 'cert.pem', key: 'key.pem' }) });
  const key = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-keyout', 'key.pem'];
  const name = ['-subj', '/CN=provision', '-addext', 'subjectAltName=IP:127.0.0.1'];
  execFileSync('openssl', ['req', '-x509', ...key, ...name, '-out', 'cert.pem'], { cwd: site.dir, stdio: 'pipe' });
  const api = await provision(site);
  expect(api.url).toMatch(/^https:/);
  expect((await api.put('acme', ACME, { ca: readFileSync(site.path('cert.pem')) })).status).toBe(201);
});

describe('starting', () => {
  const keyed = (key) => ({ provision: { keys: { signup: { ...PROVISION.keys.signup, ...key } } } });

  test.each([
    ['has no "provision" block', {}, {}],
    ['the environment variable OTHER_KEY is not set', keyed({ secret: '${OTHER_KEY}' }), {}],
    ['signup.secret: must be at least 32 characters', keyed({}), { SIGNUP_KEY: 'signup-short' }],
    ['look for a line end after it', keyed({}), { SIGNUP_KEY: `${SECRETS.SIGNUP_KEY}\n` }],
    ['signup.within: is required', keyed({ within: undefined }), {}],
    ['signup.within[0]: must be a branch', keyed({ within: ['customers/*'] }), {}],
    ['it is also the secret of signup', { provision: PROVISION }, { PARTNER_KEY: SECRETS.SIGNUP_KEY }],
  ])('stops at: %s', async (message, settings, env) => {
    const site = await StoreSite.create();
    site.writeSettings(settings);
    const { status, stderr } = await rowfence(['provision'], { cwd: site.dir, env: { ...SECRETS, ...env } });
    expect([status, stderr]).toEqual([2, expect.stringContaining(message)]);
    expect(stderr).not.toContain('signup-');
  });

  test('provision needs the signing key, and serve needs neither it nor the secrets, and keeps none', async () => {
    const site = await StoreSite.create({ settings: { provision: PROVISION } });
    expect(JSON.stringify(loadSettings(site.path('rowfence.yaml'), SECRETS))).not.toContain(SECRETS.SIGNUP_KEY);
    rmSync(site.path('.rowfence/keys/signing.private.jwk'));
    await expect(provision(site)).rejects.toThrow(/exited 2: .*signing.private.jwk is missing/);
    const gateway = await site.serve();
    expect(await gateway.ready()).toEqual([200, 'ready\n']);
    const asked = { token: SECRETS.SIGNUP_KEY, body: ACME };
    expect((await gateway.send('PUT', '/v1/bindings/acme', asked)).status).toBeGreaterThanOrEqual(400);
    expect(await site.lines()).toEqual([]);
  });
});
