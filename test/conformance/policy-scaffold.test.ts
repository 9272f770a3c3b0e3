import { join } from 'node:path';
import { afterAll, describe, expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { startFleet } from '../../fixtures/fleet/server.ts';
import { scratch } from '../config/scratch.ts';
import { ROOT } from '../support/site.ts';
import { sendJson, startUpstream } from '../support/upstream.ts';

const { site, file, policy, refusal } = scratch();
const scaffold = (...args) => site.run('policy', 'scaffold', ...args);
const filledIn = (draft) => draft.replaceAll('classes: []', 'classes: [a]');
const driftOf = ({ stdout }) => JSON.parse(stdout).drift.map(({ kind, subject }) => `${kind} ${subject}`);

test('a draft of a real server allows nothing, and matches the server once its classes are chosen', async () => {
  const fleet = await startFleet();
  onTestFinished(() => fleet.close());
  site.writeSettings({ upstream: { url: fleet.url } });
  // As the shell leaves it under "scaffold > policy.yaml".
  site.writePolicy('');
  const draft = await site.ok('policy', 'scaffold');
  expect(parse(draft).tools).toMatchObject({ stream_pause: { classes: [], needs: 'write' } });
  expect(parse(draft).tools.fleet_show).toEqual({ classes: [], accepts: [] });
  expect(refusal(() => policy({ tools: parse(draft).tools }))).toContain('fleet_show.classes: choose at least one');

  site.writePolicy(filledIn(draft));
  expect(await scaffold('--check')).toMatchObject({ status: 0, stdout: expect.stringContaining('matches') });
  expect((await scaffold('--check', '--policy', join(ROOT, 'policies/fleet.yaml'))).status).toBe(0);
});

describe('from MCP lists', async () => {
  const HOSTILE = 'x: { classes: [a] }\n  "y\u001b[2J\u2028';
  const LISTS = {
    initialize: { protocolVersion: '2025-06-18' },
    'tools/list': {
      tools: [
        { name: 'search', inputSchema: { properties: { q: {}, slug: {}, filter: { properties: { orgId: {} } } } } },
        { name: HOSTILE, description: `first\nguest: a\u001b[2J` },
      ],
    },
    'prompts/list': { prompts: [{ name: 'brief', arguments: [{ name: 'account' }] }] },
    'resources/templates/list': { resourceTemplates: [{ uriTemplate: 'r://w/{workspace}' }] },
    'resources/list': { resources: [{ uri: 'r://w/acme' }, { uri: 'r://help' }] },
  };
  const upstream = await startUpstream(({ body }, response) => {
    const { id, method } = JSON.parse(body);
    sendJson(response, { jsonrpc: '2.0', id, result: LISTS[method] });
  });
  afterAll(() => upstream.close());
  const sent = (what) => [...new Set(upstream.received.splice(0).map(what))];
  const use = (keys = {}) => {
    upstream.received.length = 0;
    site.writeSettings({ upstream: { url: upstream.url } });
    site.writePolicy(keys);
  };

  test("points out tenants' names, and keeps the server's words as text", async () => {
    use();
    const draft = await site.ok('policy', 'scaffold', '--mcp-path', '/v2');
    expect(draft.match(/# watch: .*/g)).toEqual(['# watch: [orgId]', '# watch: [account]', '# watch: [workspace]']);
    expect(draft).toMatch(/^[\n\x20-\x7e]+$/);
    const none = { classes: [] };
    expect(parse(draft)).toEqual({
      version: 1,
      classes: [],
      mcp: { path: '/v2' },
      tools: {
        search: { ...none, needs: 'write', accepts: ['q', 'slug', 'filter'] },
        [HOSTILE]: { ...none, needs: 'write', accepts: [] },
      },
      prompts: { brief: { ...none, accepts: ['account'] } },
      resources: { 'r://w/{workspace}': none, 'r://help': none },
    });
    expect(sent(({ url, headers }) => `${url} ${headers['x-stream-slice']}`)).toEqual(['/v2 ["*"]']);
  });

  test('--check reports each kind of drift', async () => {
    const rule = { classes: ['cost'] };
    use({
      tools: {
        search: { ...rule, inject: 'tenant' },
        [HOSTILE]: rule,
        old: rule,
        web: { ...rule, routes: ['GET /w'] },
      },
      resources: { 'r://w/{workspace}': rule, 'r://{page}': rule },
    });
    const result = await scaffold('--check', '--json');
    expect(result.status).toBe(1);
    expect(driftOf(result)).toEqual([
      'argument-gone tool search',
      'argument-added tool search',
      'not-in-policy prompt brief',
      'not-offered tool old',
    ]);
  });

  test("--check sends the slice in the policy's spelling, or asks for a stream", async () => {
    use({ slice: { header: 'X-Org', format: 'single' } });
    expect(await scaffold('--check')).toMatchObject({ status: 2, stderr: expect.stringContaining('--stream') });
    await scaffold('--check', '--stream', 'alpha');
    expect(sent(({ headers }) => headers['x-org'])).toEqual(['alpha']);
  });

  test('an upstream that is down is no drift and no draft', async () => {
    use();
    await upstream.close();
    const stderr = expect.stringMatching(/^rowfence: the MCP server at .*\/mcp: no answer.*\n$/);
    expect(await scaffold('--check')).toEqual({ status: 2, stdout: '', stderr });
  });
});

describe('from OpenAPI', () => {
  const body = (type) => ({ content: { [type]: { schema: { $ref: '#/components/schemas/Node' } } } });
  const document = file(
    {
      openapi: '3.1.0',
      servers: [{ url: 'https://api.example.com/{version}', variables: { version: { default: 'v1' } } }],
      paths: {
        '/orgs/{org-id}/jobs': {
          parameters: [{ name: 'org-id', in: 'path' }],
          get: { operationId: 'listJobs', summary: 'Lists jobs' },
          post: { requestBody: body('application/json') },
        },
        '/jobs/{id}:cancel': {
          post: { operationId: 'listJobs', requestBody: body('application/x-www-form-urlencoded') },
        },
      },
      components: { schemas: { Node: { properties: { tenant: {}, next: { $ref: '#/components/schemas/Node' } } } } },
    },
    'openapi.yaml',
  );

  test('drafts routes that match the real paths, and reports their drift', async () => {
    site.write('rowfence.yaml', 'not: [valid');
    const draft = await site.ok('policy', 'scaffold', '--openapi', document);
    expect(draft.match(/(?<=# watch: ).*/g)).toEqual(['[org-id]', '[org-id, tenant]', '[tenant]']);
    const written = parse(filledIn(draft));
    const reached = (path) =>
      policy(written).routes.flatMap(({ route, rule }) =>
        route.match(path) ? `${route.method} ${rule.name} ${rule.needs} ${rule.body}` : [],
      );
    expect(reached('/v1/orgs/a/jobs')).toEqual(['GET listJobs read json', 'POST post_orgs_org_id_jobs write json']);
    expect(reached('/v1/jobs/7:cancel')).toEqual(['POST listJobs_2 write form']);
    expect(reached('/v1/jobs/7')).toEqual([]);

    written.tools.listJobs.routes = ['GET /v1/orgs/:slug/jobs'];
    written.tools.listJobs_2.routes = ['POST /v1/old'];
    expect(driftOf(await scaffold('--check', '--openapi', document, '--policy', file(written), '--json'))).toEqual([
      'not-in-policy route POST /v1/jobs/:id\\:cancel',
      'not-offered route POST /v1/old',
    ]);
  });

  test('reads Swagger 2', async () => {
    const parameters = [{ name: 'team', in: 'formData' }];
    const swagger = { swagger: '2.0', basePath: '/api', paths: { '/a': { put: { parameters } } } };
    const { stdout } = await scaffold('--openapi', file(JSON.stringify(swagger), 'swagger.json'), '--json');
    expect(JSON.parse(stdout).offers).toMatchObject([{ route: 'PUT /api/a', form: true, arguments: ['team'] }]);
  });

  test('refuses a file that is something else', async () => {
    const stderr = expect.stringContaining('an OpenAPI document lists its operations here');
    expect(await scaffold('--openapi', site.path('policy.yaml'))).toMatchObject({ status: 2, stderr });
  });
});
