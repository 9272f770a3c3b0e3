import { describe, expect, test } from 'vitest';
import { allowed, refused, stopped, useFitting, WAYS } from '../support/fitting.ts';

const SUBJECTS = {
  one: ['alpha'],
  two: ['alpha=write', 'beta'],
  all: ['*'],
  branch: ['acmeCo/'],
  odd: ['42', '4x', 'a:b', 'café', 'everyone'],
  many: Array.from({ length: 300 }, (_, index) => `stream-with-a-rather-long-name-${index}`),
};
const only = (as, stream) => ({ as, headers: { 'x-scope-stream': stream } });
const NOTHING = only('one', 'elsewhere');

const policy = {
  watch: ['tenant'],
  slice: { header: 'X-Org', format: 'list', separator: '|' },
  tools: {
    list: {},
    colon: { slice: { separator: ':' } },
    single: { slice: { format: 'single' } },
    bearer: { slice: { header: 'Authorization', format: 'single', template: 'Bearer {name}' } },
    wrapped: { slice: { template: 'org-{name}-$&' } },
    numeric: { slice: { pattern: '^[0-9]+$' } },
    starred: { slice: { all: 'everyone', template: 'org-{name}' } },
    wrapped_star: { slice: { all: 'org-alpha', template: 'org-{name}' } },
    json: { slice: { format: 'json' } },
    change: { needs: 'write', rows: 'upstream' },
    first: { routes: ['GET /both/:a'] },
    second: { routes: ['GET /:b/ways'], slice: { separator: ';' } },
  },
};
const fitting = useFitting(policy, SUBJECTS);

describe.each(WAYS)('over %s', (way) => {
  const call = (tool, options) => fitting.call(way, tool, {}, options);
  const headersOf = async (tool, options) => (await allowed(call(tool, options))).received.headers;
  const spelled = async (tool, options) => (await headersOf(tool, options))['x-org'];

  test("a list is joined by the policy's separator, or the tool's, and replaces the default header", async () => {
    const headers = await headersOf('list', { as: 'two' });
    expect(headers['x-org']).toBe('alpha|beta');
    expect(headers).not.toHaveProperty('x-stream-slice');
    expect(await spelled('colon', { as: 'two' })).toBe('alpha:beta');
  });

  test("the caller's own value for the header never arrives", async () => {
    const headers = await headersOf('list', { headers: { 'x-org': 'beta', x_org: 'beta' } });
    expect(headers['x-org']).toBe('alpha');
    expect(headers).not.toHaveProperty('x_org');
  });

  test('a write is sent only the names held for writing', async () => {
    expect(await spelled('change', { as: 'two' })).toBe('alpha');
  });

  test('single takes exactly one name, which a scope header can pick', async () => {
    expect(await spelled('single')).toBe('alpha');
    await stopped(call('single', { as: 'two' }), 'slice-not-sendable');
    expect(await spelled('single', only('two', 'beta'))).toBe('beta');
  });

  test('a template wraps each name', async () => {
    expect((await headersOf('bearer')).authorization).toBe('Bearer alpha');
    expect(await spelled('wrapped', { as: 'two' })).toBe('org-alpha-$&|org-beta-$&');
  });

  test('every name must match the pattern', async () => {
    expect(await spelled('numeric', only('odd', '42'))).toBe('42');
    await stopped(call('numeric', only('odd', '4x')), 'slice-not-sendable');
  });

  test('"*" is sent as the "all" value, with no template', async () => {
    expect(await spelled('starred', { as: 'all' })).toBe('everyone');
  });

  test('a stream that would be spelled like the "all" value is denied', async () => {
    await stopped(call('starred', only('odd', 'everyone')), 'slice-not-sendable');
    await stopped(call('wrapped_star'), 'slice-not-sendable');
  });

  describe.each(['list', 'single'])('%s denies, and never drops or escapes,', (tool) => {
    test.each([
      ['an empty slice', NOTHING, 'empty-slice'],
      ['"*" with no "all"', { as: 'all' }, 'slice-not-sendable'],
      ['a branch', { as: 'branch' }, 'slice-not-sendable'],
    ])('%s', (_name, options, cause) => stopped(call(tool, options), cause));
  });

  test('a name that is not ASCII, or holds the separator, is denied', async () => {
    await stopped(call('list', { as: 'odd' }), 'slice-not-sendable');
    expect(await spelled('list', only('odd', 'a:b'))).toBe('a:b');
    await stopped(call('colon', only('odd', 'a:b')), 'slice-not-sendable');
  });

  test('a slice too long for a header is denied', () => stopped(call('list', { as: 'many' }), 'slice-not-sendable'));

  test('JSON can say all of these', async () => {
    expect(await spelled('json', NOTHING)).toBe('[]');
    expect(await spelled('json', { as: 'all' })).toBe('["*"]');
    expect(await spelled('json', { as: 'branch' })).toBe('["acmeCo/"]');
    expect(await spelled('json', { as: 'odd' })).toContain('"caf\\u00e9"');
  });

  test('the policy-wide watch replaces the default keys, on both sides', async () => {
    await allowed(fitting.call(way, 'list', { stream: 'stderr' }, { payload: { tenant: 'alpha', session: 's-1' } }));
    await refused(call('list', { payload: { rows: [{ tenant: 'beta' }] } }));
    await stopped(fitting.call(way, 'list', { tenant: 'beta' }), 'argument-outside-slice');
  });
});

test('a request that matches two tools is denied if they spell its slice differently', async () => {
  await allowed(fitting.send('GET', '/both/ways'));
  await stopped(fitting.send('GET', '/both/ways', { as: 'two' }), 'slice-not-sendable');
});
