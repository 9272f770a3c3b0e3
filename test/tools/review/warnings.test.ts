import { describe, expect, test } from 'vitest';
import { DEFAULT_WATCH } from '../../../gateway/config/policy-schema.ts';
import { checkPolicy } from '../../../gateway/tools/review/warnings.ts';
import { tool } from '../../config/examples.ts';
import { scratch } from '../../config/scratch.ts';

const { site, file } = scratch();
const warnings = (keys) =>
  checkPolicy(file({ version: 1, classes: ['a', 'b'], ...keys })).warnings.map(
    ({ path, message }) => `${path.join('.')}: ${message}`,
  );

test.each([
  [tool({ shadow: true }), /^tools.t.shadow: .*released/],
  [tool({ opaque: 'allow' }), /^tools.t.opaque: .*unchecked/],
  [tool({ ignore: [{ path: '/a/*/slug', reason: 'a page' }] }), /ignore.0: \/a\/\*\/slug is not checked.*"a page"/],
  [{ watch: ['slug', 'stream', 'streams'] }, /^watch: .*leaves out session, stream_slug$/],
  [tool({ watch: [{ key: 'slug', in: 'response' }] }), /"slug" is not watched in the arguments/],
  [tool({ watch: [{ key: 'k', unless: { by: 'day' } }] }), /"k" is not watched when "by" is "day"/],
  [tool({ needs: 'write', rows: 'upstream' }), /^tools.t.rows: .*too late/],
  [{ ...tool({ needs: 'write' }), guest: 'a' }, /a guest token is enough to write/],
  [tool({ routes: ['DELETE /a'] }), /DELETE \/a is open to callers who may only read/],
  [tool({ routes: ['GET /a{/:orgId}'] }), /"orgId" looks like a tenant's name/],
  [{ resources: { 'r://{account}': { classes: ['a'] } } }, /"account" looks like a tenant's name/],
  [{ ...tool(), slice: { pattern: '[0-9]+' } }, /^slice.pattern: .*a part of a name/],
  [tool({ slice: { pattern: '^a' } }), /^tools.t.slice.pattern: /],
  [{ passthrough: [{ route: 'GET /a', access: 'public' }] }, /^passthrough.0: .*anyone, with no token/],
])('%j gets one warning', (keys, expected) => {
  expect(warnings(keys)).toEqual([expect.stringMatching(expected)]);
});

test.each([
  tool({ routes: ['GET /a/:slug/:page'], watch: ['k'] }),
  tool({ routes: ['GET /:owner/:repo'], require: ['{owner}/{repo}'] }),
  { ...tool({ needs: 'write', routes: ['DELETE /:Org'], watch: ['org'] }), guest: 'b' },
  { slice: { pattern: '^[0-9]+$' } },
])('%j gets none', (keys) => {
  expect(warnings(keys)).toEqual([]);
});

describe('in front of a server that knows nothing of tenants', () => {
  const owner = { get: '/invoices/{id}', at: '/org' };
  const byTool = { tool: 'invoice_get', arguments: { id: '{id}' }, at: '/org' };
  const viaPost = JSON.parse('{"get":"/comments/{id}","at":"/postId","then":{"get":"/posts/{found}","at":"/org"}}');
  const each = { row: '/*', at: '/org' };
  const drop = { ...each, else: 'drop' };
  const named = (name, keys = {}) => ({ tools: { [name]: { classes: ['a'], ...keys } } });
  const write = (keys) => tool({ needs: 'write', ...keys });
  const patch = (keys) => write({ routes: ['PATCH /invoices/:id'], ...keys });

  test.each([
    [patch(), /^tools.t.routes: PATCH \/invoices\/:id changes the row that "id" picks.*"owner"/],
    [patch({ inject: 'org', accepts: ['title'] }), /"id" picks/],
    [patch({ require: ['{org}'] }), /"id" picks/],
    [patch({ accepts: [], owner: { get: '/customers/{customer}', at: '/org' } }), /"id" picks/],
    [write({ accepts: ['id', 'title'], require: ['{org}'] }), /^tools.t.accepts: "id" can pick.*"owner"/],
    [patch({ owner, accepts: ['parentInvoiceId', 'external_id'] }), /: "parentInvoiceId" can pick/],
    [named('deleteInvoice', { needs: 'write' }), /by its name it changes a row.*"owner"/],
    [patch({ owner }), /^tools.t.owner: a caller can set "org".*add "accepts" without it, or add "org" to "watch"/],
    [patch({ owner, accepts: ['o*'] }), /can set "org".*take it out of "accepts"/],
    [patch({ owner: { ...owner, at: '/user/login' }, accepts: ['user'] }), /can set "user".*add "login" to "watch"/],
    [patch({ owner: viaPost, accepts: ['postId'] }), /can set "postId".*an optional "owner"/],
    [write({ owner: { ...byTool, optional: true }, accepts: [], rows: 'upstream' }), /too late.*"owner"/],
    [{ ...write({ routes: ['POST /invoices'] }), watch: ['org'] }, /^tools.t: .*choose the new row's "id".*"accepts"/],
    [write({ routes: ['POST /orgs/:org/invoices'], require: ['{org}'] }), /choose the new row's "id"/],
    [named('createInvoice', { needs: 'write' }), /choose the new row's "id"/],
    [write({ routes: ['POST /invoices'], inject: 'org' }), /^tools.t.inject: /],
    [{ ...tool({ routes: ['GET /a/:session'] }), watch: ['org'] }, /^watch: .*leaves out stream, slug, session/],
    [tool({ inject: 'org' }), /^tools.t.inject: .*override "org".*"accepts"/],
    [tool({ inject: { argument: 'query', promql: 'org' } }), /^tools.t.inject: .*"accepts"/],
    [tool({ accepts: ['*'] }), /^tools.t.accepts: "\*" admits every argument/],
    [named('search_notes'), /a search is refused only when.*"inject".*"accepts"/],
    [tool({ routes: ['GET /notes'], watch: ['org'] }), /a search is refused only when/],
    [tool({ each }), /a search is refused only when/],
    [tool({ each, accepts: ['title', '_page'] }), /a search by "title" is refused/],
    [tool({ accepts: ['q', 'format'] }), /a search by "q" is refused/],
    [tool({ each: drop, accepts: ['_page', 'per_page'] }), /how many others.*a total that is not under "remove"$/],
    [tool({ each: { ...drop, remove: ['/n'] }, accepts: ['_sort'] }), /they sort. A filter or sort by "_sort"/],
    [tool({ each: drop, accepts: ['q', 'amount_*', 'a'] }), /search by "q", "amount_\*" can.*letter by letter/],
    [tool({ each: drop, accepts: [], inject: 'org' }), /if it ignores "org", the server sorts/],
    [tool({ watch: ['owner.login'] }), /"owner.login" .*never matches.*watch "login".*at: \/owner\/login/],
    [tool({ watch: ['/org'] }), /"\/org" .*never matches.*watch "org"/],
    [tool({ watch_names: ['items[*].totals'] }), /^tools.t.watch_names: .*write "totals"/],
    [tool({ ignore: [{ path: '/body', reason: 'r', whole: true }] }), /"whole", no watched key at or under \/body/],
    [tool({ ignore: [{ path: '', reason: 'r', whole: true }] }), /no watched key in the answer/],
    [tool({ ignore: ['/a', '/b'].map((path) => ({ path, reason: 'r', whole: true })) }), /under \/a, \/b is/],
    [{ mcp: { roots: 'allow' } }, /^mcp.roots: .*another tenant's folder/],
    [{ ...tool(), watch: [] }, /^tools.t: no key is watched, so nothing checks.*"each"/],
    [{ ...write(), watch: [] }, /all are denied/],
    [
      { ...tool(), watch: [...DEFAULT_WATCH, { key: 'org', in: 'response' }] },
      /^watch: "org" is not watched in the arg/,
    ],
    [{ ...tool(), watch: [...DEFAULT_WATCH, { key: 'org', unless: { by: 1 } }] }, /^watch: "org" is not watched when/],
  ])('%j gets one warning', (keys, expected) => {
    expect(warnings(keys)).toEqual([expect.stringMatching(expected)]);
  });

  test.each([
    { ...patch({ owner }), watch: ['org'] },
    { ...patch({ owner, accepts: ['title', 'external_id'] }), watch: [] },
    patch({ owner, accepts: [], rows: 'upstream' }),
    patch({ owner: [viaPost, { get: '/posts/{postId}', at: '/org', optional: true }], accepts: ['postId'] }),
    write({ routes: ['DELETE /projects/:project_id'], owner: { get: '/projects/{project_id}', at: '/org' } }),
    write({ routes: ['PATCH /:owner/:repo/issues/:n'], require: ['{owner}/{repo}'], accepts: ['issue_id'] }),
    named('invoice_delete', { needs: 'write', owner: byTool }),
    named('stream_delete', { needs: 'write' }),
    named('stream_create', { needs: 'write' }),
    write({ routes: ['POST /streams/:slug/pause'] }),
    { ...write({ routes: ['POST /invoices'], accepts: ['org', 'title'] }), watch: ['org'] },
    { ...tool({ routes: ['GET /invoices/:id'] }), watch: ['org'] },
    named('search_notes', { rows: 'upstream' }),
    named('search_notes', { slice: { header: 'X-Scope-OrgID' } }),
    named('search_notes', { require: ['{org}'] }),
    named('search_notes', { inject: { argument: 'filter', with: '{names}' }, accepts: ['q'], watch: ['filter'] }),
    named('list_notes'),
    tool({ each, accepts: ['_page', '_limit'] }),
    tool({ routes: ['GET /projects/:project'], each: { row: '', at: '/org' } }),
    tool({ routes: ['GET /invoices/:id/lines'], owner }),
    tool({ watch: ['app.kubernetes.io/name', { key: 'path', like: '/data/{name}/*' }] }),
  ])('%j gets none', (keys) => {
    expect(warnings(keys)).toEqual([]);
  });

  test('the command names the key that cures each mistake', async () => {
    const tools = {
      ...named('list', { inject: 'org' }).tools,
      ...named('search').tools,
      ...named('change', patch().tools.t).tools,
    };
    const path = file({ version: 1, classes: ['a'], watch: ['owner.login'], tools });
    expect((await site.ok('policy', 'check', path)).trim().split('\n')).toEqual(
      [
        / watch: .*"each"/,
        /list.inject: .*"accepts"/,
        /search: .*"inject"/,
        /change.routes: .*"owner"/,
        /4 warnings/,
      ].map((line) => expect.stringMatching(line)),
    );
  });
});
