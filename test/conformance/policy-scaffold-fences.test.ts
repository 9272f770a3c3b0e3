import { afterAll, describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { scratch } from '../config/scratch.ts';
import { sendJson, startUpstream } from '../support/upstream.ts';

const { site, file, policy } = scratch();
const object = (...names) => ({ properties: Object.fromEntries(names.map((name) => [name, {}])) });
const rules = (tools) =>
  Object.fromEntries(Object.entries(tools).map(([name, keys]) => [name, { classes: ['a'], ...keys }]));
const withSuggestions = (draft) =>
  parse(draft.replaceAll('classes: []', 'classes: [a]').replace(/# (?=owner:|each:)/g, ''));

async function check(tools, ...args) {
  const path = file({ version: 1, classes: ['a'], tools: rules(tools) });
  const { status, stdout } = await site.run('policy', 'scaffold', '--check', '--json', '--policy', path, ...args);
  const { drift, notes } = JSON.parse(stdout);
  return { status, found: [...drift, ...notes].map(({ kind, message }) => `${kind}: ${message}`) };
}
const finding = (status, ...patterns) => ({ status, found: patterns.map((each) => expect.stringMatching(each)) });

describe('from OpenAPI', () => {
  const json = (schema) => ({ content: { 'application/json': { schema } } });
  const invoice = { $ref: '#/components/schemas/Invoice' };
  const query = (...names) => names.map((name) => ({ name, in: 'query' }));
  const operation = (operationId, tag, keys = {}) => ({ operationId, tags: [tag], ...keys });
  const page = { properties: { total: {}, items: { items: invoice } } };
  const paths = {
    '/invoices': {
      get: operation('listInvoices', 'billing', {
        parameters: query('page', 'sudo', '_embed', 'fields', 'include_paid', '*', 'null'),
        responses: { 200: json(page) },
      }),
    },
    '/invoices/{invoiceId}': {
      parameters: [{ name: 'invoiceId', in: 'path' }],
      get: operation('getInvoice', 'billing', { responses: { 200: json(invoice) } }),
      patch: operation('editInvoice', 'billing', {
        requestBody: json({ allOf: [object('title'), { properties: { address: object('city') } }] }),
      }),
    },
    '/notes/{id}': { get: operation('getNote', 'notes'), delete: operation('deleteNote', 'notes') },
    '/files/{filepath}': { get: operation('getFile', 'files'), put: operation('putFile', 'files') },
    '/keys/{+key}/meta': { get: operation('getKey', 'files') },
    '/trees/{tree}': {
      get: operation('getTree', 'files', { parameters: [{ name: 'tree', in: 'path', 'x-multi-segment': true }] }),
    },
    '/branches/{branch}': { get: operation('getBranch', 'files') },
    '/branches/{branch}/secrets': { get: operation('getSecrets', 'files') },
  };
  const Invoice = { properties: { id: {}, repo_count: {}, owner: object('full_name', 'login') } };
  const openapi = ['--openapi', file({ openapi: '3.1.0', paths, components: { schemas: { Invoice } } }, 'api.yaml')];
  const draft = (...args) => site.ok('policy', 'scaffold', ...openapi, ...args);

  test('accepts the top-level arguments, but for those that reach further', async () => {
    const text = await draft('--tag', 'billing');
    expect(Object.values(parse(text).tools).map(({ accepts }) => accepts)).toEqual([
      ['page', 'include_paid', 'null'],
      [],
      ['title', 'address'],
    ]);
    expect(text.match(/(?<=# Left out.*: ).*/g)).toEqual(['sudo', '_embed', 'fields', '"*"']);
  });

  test('suggests an owner and an each that load, from a read that was not selected', async () => {
    const written = withSuggestions(await draft('--only', 'PATCH *', '--only', '/invoices'));
    expect(policy(written).tools.size).toBe(2);
    expect(written.tools.editInvoice.owner).toEqual({ get: '/invoices/{invoiceId}', at: '/owner/login' });
    expect(written.tools.listInvoices.each).toEqual({ row: '/items/*', at: '/owner/login' });
  });

  test('a pointer that no schema shows must be filled in', async () => {
    const written = withSuggestions(await draft('--only', 'deletenote'));
    expect(() => policy(written)).toThrow(/deleteNote.owner.at: .*JSON Pointer/);
  });

  test('marks a parameter that holds slashes, unless a guess would take in another operation', async () => {
    const text = await draft('--tag', 'files', '--tag', 'notes', '--only', 'GET *');
    expect(Object.values(parse(text).tools).flatMap(({ routes }) => routes)).toEqual(
      [
        '/notes/:id',
        '/files/*filepath',
        '/keys/*key/meta',
        '/trees/*tree',
        '/branches/:branch',
        '/branches/:branch/secrets',
      ].map((path) => `GET ${path}`),
    );
    expect(await draft('--only', '/files/{filepath}')).not.toContain('owner:');
  });

  test.each([
    [['--tag', 'biling'], 'did you mean "billing"?'],
    [['--only', 'getNote', '--only', 'invoice'], '--only "invoice" matches nothing'],
  ])('%j is refused', async (args, advice) => {
    const stderr = expect.stringContaining(advice);
    expect(await site.run('policy', 'scaffold', ...openapi, ...args)).toEqual({ status: 2, stdout: '', stderr });
  });

  test('--check misses only what is selected, and checks all that the policy names', async () => {
    const tools = { note: { routes: ['GET /notes/:id', 'GET /old', 'GET /files/*path'] } };
    expect(await check(tools, ...openapi, '--tag', 'notes')).toEqual(finding(1, /^not-in-policy/, /^not-offered/));
  });

  test("--check follows an owner, by the policy's own names for parameters", async () => {
    const edit = (...owner) =>
      check(
        { edit: { routes: ['PATCH /invoices/:id', 'GET /invoices/:id'], accepts: [], owner } },
        ...openapi,
        '--only',
        'editInvoice',
      );
    const optional = { get: '/notes/{title}?a=1', at: '/org', optional: true };
    expect(await edit({ get: '/invoices/{id}', at: '/org' }, optional)).toEqual(finding(0));
    expect(await edit({ get: '/bills/{id}', at: '/org' }, { ...optional, get: '/notes/{note}' })).toEqual(
      finding(1, /^argument-gone: .*"note"/, /^not-offered: "owner" asks "GET \/bills/),
    );
  });
});

describe('from MCP lists', async () => {
  const annotations = { readOnlyHint: true };
  const tools = [
    { name: 'get_invoice', annotations, inputSchema: object('id'), outputSchema: object('id', 'org') },
    { name: 'update_invoice', inputSchema: object('invoice_id', 'title') },
    { name: 'update_note', inputSchema: object('id', 'runAs') },
    { name: 'list_invoices', annotations, inputSchema: object('org', 'limit') },
  ];
  const upstream = await startUpstream(({ body }, response) => {
    const { id, method } = JSON.parse(body);
    sendJson(response, {
      jsonrpc: '2.0',
      id,
      result: { initialize: { protocolVersion: '2025-06-18' }, 'tools/list': { tools } }[method] ?? {
        prompts: [],
        resources: [],
        resourceTemplates: [],
      },
    });
  });
  afterAll(() => upstream.close());
  site.writeSettings({ upstream: { url: upstream.url } });
  const owner = { tool: 'get_invoice', arguments: { id: '{invoice_id}' }, at: '/org' };
  const checkOne = (name, keys) => check({ [name]: keys }, '--only', name);

  test('suggests the read of the same kind of row', async () => {
    const written = withSuggestions(await site.ok('policy', 'scaffold'));
    expect(written.tools.update_invoice.owner).toEqual(owner);
    expect(written.tools.update_note).toEqual({ classes: ['a'], needs: 'write', accepts: ['id'] });
    expect(written.tools.list_invoices.each).toEqual({ row: 'POINTER', at: '/org' });
  });

  test.each([
    ['list_invoices', { watch: ['org'] }, finding(0, /^argument-open: .*takes "limit",/)],
    ['list_invoices', {}, finding(1, /^argument-added: .*"org", "limit".*"accepts"/)],
    ['list_invoices', { inject: 'org' }, finding(1, /^argument-added: .*takes "limit",/)],
    ['list_invoices', { inject: 'org', accepts: ['*'] }, finding(1, /^argument-added/)],
    ['list_invoices', { inject: 'org', accepts: [] }, finding(0)],
    ['update_note', {}, finding(1, /^argument-added: .*"runAs"/)],
    ['update_note', { accepts: [], owner }, finding(1, /^argument-gone: .*"invoice_id"/)],
    ['update_invoice', { accepts: [], owner: { ...owner, tool: 'old' } }, finding(1, /^not-offered: .*"old"/)],
    [
      'update_invoice',
      { accepts: [], owner: { ...owner, arguments: { key: '{invoice_id}' } } },
      finding(1, /^argument-gone: .*"key"/),
    ],
  ])('--check of %s with %j', async (name, keys, expected) => {
    expect(await checkOne(name, keys)).toEqual(expected);
  });

  test('a tool that only a look-up calls is not missing from the policy', async () => {
    expect(await check({ update_invoice: { accepts: [], owner } }, '--only', '*_invoice')).toEqual(finding(0));
  });
});
