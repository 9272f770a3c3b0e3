import { describe, expect, test } from 'vitest';
import { RoleGrants, reach } from '../../../gateway/core/access/graph.ts';
import { compileUriTemplate } from '../../../gateway/core/policy/uri-template.ts';
import { pairArguments } from '../../../gateway/core/request/arguments.ts';
import { admit, admitPassthrough, authorize } from '../../../gateway/core/request/authorize.ts';
import { jsonCall, principalOf, rulebookOf } from '../../support/rules.ts';

const OPEN = { classes: ['open'] };
const CLOSED = { classes: ['closed'] };
const rulebook = rulebookOf({
  tools: {
    list: { ...OPEN, watch: ['id'] },
    pause: { ...OPEN, needs: 'write' },
    copy: { ...OPEN, require: ['{from}', '{to}'] },
    single: { ...OPEN, slice: { format: 'single' } },
    files: { ...OPEN, routes: ['GET /*rest'] },
    secret: { ...CLOSED, routes: ['GET /files/secret'] },
  },
  resources: {
    'fleet://logs/{slug}{?level}': OPEN,
    'fleet://notes/{name}': OPEN,
    'fleet://notes/secret': CLOSED,
    'fleet://read.me': OPEN,
  },
});
const reader = principalOf(rulebook, 'alpha');
const causeOf = (targets, given = []) =>
  authorize(rulebook, reader, { targets, arguments: given, carrier: 'query' }).cause;

describe('a path that a server might take for another', () => {
  test.each(['/files/SECRET', '/files/secret/', '/files/secret;a=b', '/files%2Fsecret', '/files//secret'])(
    '%s must satisfy both tools',
    (path) => expect(causeOf(rulebook.route('GET', path))).toBe('missing-class'),
  );

  test.each(['/MCP', '/mcp/', '/%6Dcp', '/mcp;a=b'])('%s is no route, since it may reach the MCP endpoint', (path) => {
    expect(causeOf(rulebook.route('GET', `/a${path}`))).toBeUndefined();
    expect(causeOf(rulebook.route('GET', path))).toBe('undeclared');
  });
});

test('a passthrough route does not cover a path that may reach the MCP endpoint', () => {
  const open = rulebookOf({ tools: {}, passthrough: [{ route: 'POST /*rest', access: 'public' }] });
  expect(['/other', '/MCP', '/mcp/'].map((path) => open.passthrough('POST', path).length)).toEqual([1, 0, 0]);
});

test.each([
  ['open', '*', undefined],
  ['closed', '*', 'missing-class'],
  ['open', 'alpha', 'not-all-streams'],
])('a passthrough route of the class %s, for one who holds %s, gives %s', (name, grant, cause) => {
  expect(admitPassthrough(rulebook, principalOf(rulebook, grant), [{ classes: [name] }]).cause).toBe(cause);
});

test('a single stream held at admin follows no role grant, however deep it lies', () => {
  const roles = new RoleGrants();
  roles.set('acmeCo/', [{ name: 'betaCo/', capability: 'read' }]);
  const held = [{ name: 'acmeCo/prod/api', capability: 'admin' }];
  expect(reach(held, roles)).toEqual(held);
});

describe('a resource URI', () => {
  test.each([
    ['logs/alpha?level=warn', undefined],
    ['logs/alpha?tenant=beta', 'undeclared'],
    ['notes/SECRET', 'missing-class'],
    ['read.me', undefined],
    ['read-me', 'undeclared'],
  ])('%s gives %s', (uri, cause) => expect(causeOf(rulebook.resource(`fleet://${uri}`))).toBe(cause));

  test('has no template with two variables that span segments, which would split in two ways', () => {
    expect(compileUriTemplate('fleet://{+owner}/{+repo}')).toHaveProperty('problem');
  });
});

describe('a foreign stream is found', () => {
  test.each(['+slug=beta', 'stream+slug=beta'])('in the query %s, as PHP reads it', (query) => {
    expect(causeOf(rulebook.named('tool', 'list'), pairArguments(query, 'query'))).toBe('argument-outside-slice');
  });

  test.each(['{"İd":"beta"}', '{"q":"\\u007b\\"slug\\":\\"beta\\"}"}'])('in the body %s', (body) => {
    expect(authorize(rulebook, reader, jsonCall(rulebook, 'list', body)).cause).toBe('argument-outside-slice');
  });

  test('in a write by one who may read every row', () => {
    const principal = principalOf(rulebook, '*', 'alpha=write');
    const call = jsonCall(rulebook, 'pause', '{"slug":"beta"}');
    expect(authorize(rulebook, principal, call).cause).toBe('argument-outside-slice');
  });
});

test.each([
  ['pause', { slug: 'beta' }, ['alpha=write', 'beta'], 'argument-outside-slice'],
  ['copy', { from: 'alpha', to: 'beta' }, ['alpha'], 'argument-outside-slice'],
  ['single', {}, ['alpha', 'beta'], 'slice-not-sendable'],
])('a call of %s with %j is not admitted again for %j', (tool, given, grants, cause) => {
  const before = principalOf(rulebook, ...Object.values({ slug: 'alpha', ...given }).map((name) => `${name}=write`));
  const permit = authorize(rulebook, before, jsonCall(rulebook, tool, JSON.stringify(given)));
  expect(admit(rulebook, before, permit).cause).toBeUndefined();
  expect(admit(rulebook, principalOf(rulebook, ...grants), permit).cause).toBe(cause);
});
