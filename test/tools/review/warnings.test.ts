import { expect, test } from 'vitest';
import { checkPolicy } from '../../../gateway/tools/review/warnings.ts';
import { tool } from '../../config/examples.ts';
import { scratch } from '../../config/scratch.ts';

const { file } = scratch();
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
