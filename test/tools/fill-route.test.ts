import { expect, test } from 'vitest';
import { Json } from '../../gateway/core/json.ts';
import { compileRoute } from '../../gateway/core/policy/route.ts';
import { fillRoute } from '../../gateway/tools/fill-route.ts';

test.each([
  ['/café', {}, '/caf%C3%A9'],
  ['/日本/😀/:slug', { slug: 'é' }, '/%E6%97%A5%E6%9C%AC/%F0%9F%98%80/%C3%A9'],
  ['/a{/é/:slug}', { slug: 'b' }, '/a/%C3%A9/b'],
  ['/a{/é/:slug}', {}, '/a'],
  ['/é/*rest', { rest: 'ü/%41' }, '/%C3%A9/%C3%BC/%2541'],
  ['/:né', { né: 'a' }, '/a'],
  ['/caf%C3%A9/caf%c3%a9/100%25/a%2Fb', {}, '/caf%C3%A9/caf%c3%a9/100%25/a%2Fb'],
  ['/é%20a|b;v=1/@me', {}, '/%C3%A9%20a|b;v=1/@me'],
])('%s with %j becomes a path that the route matches', (pattern, values, path) => {
  const route = compileRoute(`GET ${pattern}`);
  expect(fillRoute(route, Json.ofChecked(JSON.stringify(values)).members)).toEqual({ path, rest: new Map() });
  expect(route.match(path)).toEqual(Object.entries(values));
});
