import { posix } from 'node:path';
import { parse as parseQuery } from 'node:querystring';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { compilePolicy } from '../../../gateway/config/policy-file.ts';
import { policySchema } from '../../../gateway/config/policy-schema.ts';
import { RoleGrants } from '../../../gateway/core/access/graph.ts';
import { tenantPrincipal } from '../../../gateway/core/access/principal.ts';
import { Denial, Rejection } from '../../../gateway/core/denial.ts';
import { readMessage } from '../../../gateway/core/mcp/message.ts';
import { Rulebook } from '../../../gateway/core/policy/rulebook.ts';
import { authorize } from '../../../gateway/core/request/authorize.ts';
import { readTarget } from '../../../gateway/core/request/request.ts';
import { readInput } from '../../../gateway/core/request/route-call.ts';
import { atOnce } from '../../../gateway/core/work.ts';
import { runs } from '../../support/fuzz.ts';

const data = policySchema.parse({
  version: 1,
  classes: ['open', 'closed'],
  tools: {
    own: { classes: ['open'], routes: ['GET /s/:slug', 'GET /f/*rest'] },
    secret: { classes: ['closed'], routes: ['GET /f/secret'] },
  },
});
const rulebook = new Rulebook(compilePolicy({ data, bytes: Buffer.alloc(0) }), 512);
const grants = { roles: new RoleGrants(), binding: () => ({ grants: [{ name: 'alpha', capability: 'read' }] }) };
const principal = tenantPrincipal({ classes: ['open'] }, [], rulebook.policy, grants);
const headers = { 'content-type': 'application/json' };

const joined = (...pieces) => fc.array(fc.constantFrom(...pieces), { maxLength: 6 }).map((parts) => parts.join(''));

/** Nothing, for a request that is refused. Anything else that is thrown fails the test. */
function unlessRejected(read) {
  try {
    return read();
  } catch (thrown) {
    if (!(thrown instanceof Rejection)) throw thrown;
  }
}

function isAllowed(url) {
  const target = readTarget(url);
  if (target instanceof Rejection) return false;
  const request = { ...target, method: 'GET', body: Buffer.alloc(0) };
  const call = unlessRejected(() => atOnce(readInput(request, rulebook.route('GET', target.path), 512)));
  return call !== undefined && !(authorize(rulebook, principal, call) instanceof Denial);
}

/** Runs a property over the allowed inputs, and requires that there were enough of them to mean something. */
function forAllAllowed(inputs, allow, holds) {
  let allowed = 0;
  fc.assert(
    fc.property(inputs, (input) => !allow(input) || (++allowed > 0 && holds(input))),
    runs(5000),
  );
  expect(allowed).toBeGreaterThan(100);
}

test('no server resolves an allowed path to a foreign stream or a closed tool', () => {
  const pieces = joined(...'alpha beta secret SECRET %73ecret s f / / . .. %2e %2F %252e \\ ;x # % ?'.split(' '));
  const paths = fc.tuple(fc.constantFrom('/s/', '/f/', '/'), pieces).map((parts) => parts.join(''));
  forAllAllowed(paths, isAllowed, (url) => {
    const { pathname } = new URL(url, 'http://upstream.invalid');
    const readings = [pathname, pathname.replace(/;[^/]*/g, '')].map((path) =>
      posix.normalize(decodeURIComponent(path)),
    );
    return readings.every((path) => !/^\/(s\/beta|f\/secret)\/?$/i.test(path));
  });
});

test('no query parser finds a foreign stream under a watched key of an allowed query', () => {
  const key = joined('slug', 'Slug', '%73lug', '[]', '[0]', '[a]', 'a', '+', '?');
  const value = joined('alpha', 'alpha', 'beta', ',', '%2C', ';', '=', 'slug', '%');
  const queries = fc
    .array(
      fc.tuple(key, value).map((pair) => pair.join('=')),
      { maxLength: 3 },
    )
    .map((pairs) => pairs.join('&'));
  const allow = (query) => isAllowed(`/f/x?${query}`);
  forAllAllowed(queries, allow, (query) =>
    [query, query.replaceAll(';', '&')]
      .flatMap((each) => Object.entries(parseQuery(each)))
      .every(([name, values]) => !/^ *slug(\[|$)/i.test(name) || !String(values).includes('beta')),
  );
});

test('a decoder that ignores case, and takes the first or the last key, reads the same call', () => {
  const object = (keys, value) =>
    fc
      .array(fc.tuple(fc.constantFrom(...keys), value), { maxLength: 2 })
      .map((members) => members.map(([key, each]) => `,"${key}":${each}`).join(''));
  const word = fc.constantFrom('"own"', '"secret"', '1', 'null', '[]');
  const bodies = fc
    .tuple(
      object(['Method', 'method', 'x', 'paramſ', 'ID'], word),
      object(['name', 'NAME', 'n\\u0061me', 'x', 'y'], word),
    )
    .map(([outer, inner]) => `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"own"${inner}}${outer}}`);
  const allow = (body) => unlessRejected(() => atOnce(readMessage({ headers, body: Buffer.from(body) }, 512)));
  const count = (body, key) => body.replace('\\u0061', 'a').toUpperCase().split(`"${key}":`).length - 1;
  forAllAllowed(bodies, allow, (body) => ['ID', 'METHOD', 'PARAMS', 'NAME'].every((key) => count(body, key) === 1));
});
