import { describe, expect, test } from 'vitest';
import { allowed, refused, stopped, useFitting, WAYS } from '../support/fitting.ts';

const SUBJECTS = { one: ['alpha'], two: ['alpha=write', 'beta'], repo: ['acme/api=write', 'acme/web', 'deep/'] };
const FORM = { 'content-type': 'application/x-www-form-urlencoded' };

const tools = {
  search: { inject: 'project' },
  search_text: { inject: 'project', slice: { format: 'list' } },
  search_wrapped: { inject: 'project', slice: { format: 'single', template: 'org-{name}' } },
  search_form: { inject: 'project', body: 'form' },
  search_unchecked: { inject: 'project', watch: [{ key: 'project', in: 'response' }] },
  purge: { inject: 'project', needs: 'write' },
  repo: { require: ['{owner}/{repo}'], routes: ['GET /repo', 'POST /repo', 'GET /repos/:owner/:repo'] },
  push: { require: ['{owner}/{repo}'], needs: 'write' },
  copy: { require: ['{from}', '{to}'] },
  kinds: { arguments: { kind: ['pods', 'jobs'], dry: true } },
  form: { body: 'form' },
  named: { rows: 'arguments' },
  plain: {},
};
const fitting = useFitting({ tools }, SUBJECTS);

describe.each(WAYS)('over %s', (way) => {
  const call = (...rest) => fitting.call(way, ...rest);
  const sent = async (...rest) => JSON.parse((await allowed(call(...rest))).sent);

  describe('inject', () => {
    test('passes the slice in the argument as well as the header', async () => {
      const { sent, received } = await allowed(call('search', { q: 'x' }, { as: 'two' }));
      expect(JSON.parse(sent)).toEqual({ q: 'x', project: ['alpha', 'beta'] });
      expect(received.headers['x-stream-slice']).toBe('["alpha","beta"]');
    });

    test("spells it as the tool's slice does", async () => {
      expect(await sent('search_text', {}, { as: 'two' })).toEqual({ project: 'alpha,beta' });
      expect(await sent('search_wrapped')).toEqual({ project: 'org-alpha' });
    });

    test('changes only its own argument', async () => {
      const others =
        '"id":12345678901234567890,"rate":1.10,"far":1e400,"zero":-0,"text":"\\u00e9\\/","2":{ "b":[ 9007199254740993 ],"1":0}';
      expect((await allowed(call('search', `{${others}}`))).sent).toBe(`{${others},"project":["alpha"]}`);
    });

    test("checks and keeps the caller's value", async () => {
      expect(await sent('search', { project: 'beta' }, { as: 'two' })).toEqual({ project: 'beta' });
      await stopped(call('search', { project: ['alpha', 'beta'] }), 'argument-outside-slice');
      await stopped(call('search', { project: { ne: 'alpha' } }), 'argument-not-allowed');
      await stopped(call('search_unchecked', { project: 'beta' }), 'argument-outside-slice');
    });

    test.each([[null], [''], [[]], [false], [[null, '']]])('replaces %j, which names no stream', async (project) => {
      expect(await sent('search', { project })).toEqual({ project: ['alpha'] });
    });

    test('does not keep a blank beside a name, since a blank filter often means "all"', async () => {
      await stopped(call('search', { project: ['alpha', ''] }), 'argument-not-allowed');
      await stopped(call('search', { project: [null, 'alpha'] }), 'argument-not-allowed');
    });

    test('does not take a value in another letter case for the filter', async () => {
      expect(await sent('search', { Project: 'alpha' })).toEqual({ Project: 'alpha', project: ['alpha'] });
      expect(await sent('search', { PROJECT: '' })).toEqual({ project: ['alpha'] });
    });

    test('denies an empty slice', () =>
      stopped(call('search', {}, { headers: { 'x-scope-stream': 'elsewhere' } }), 'empty-slice'));

    test('gives a write only what is held for writing', async () => {
      expect(await sent('purge', {}, { as: 'two' })).toEqual({ project: ['alpha'] });
      await stopped(call('purge', { project: 'beta' }, { as: 'two' }), 'argument-outside-slice');
      await stopped(call('purge'), 'empty-slice');
    });

    test('watches the argument in the answer too', () => refused(call('search', {}, { payload: { project: 'beta' } })));
  });

  describe('require', () => {
    const as = 'repo';

    test('builds a name that must be covered', async () => {
      await allowed(call('repo', { owner: 'acme', repo: 'api' }, { as }));
      await allowed(call('repo', { owner: 'deep', repo: 42 }, { as }));
      await stopped(call('repo', { owner: 'acme', repo: 'billing' }, { as }), 'argument-outside-slice');
      await stopped(call('repo', { owner: 'deep', repo: '..' }, { as }), 'argument-outside-slice');
    });

    test('at the capability that the tool needs', async () => {
      await allowed(call('push', { owner: 'acme', repo: 'api' }, { as }));
      await stopped(call('push', { owner: 'acme', repo: 'web' }, { as }), 'argument-outside-slice');
    });

    test.each([
      { owner: 'deep' },
      { owner: 'deep', repo: '' },
      { owner: 'deep', repo: null },
      { owner: 'deep', repo: ['api'] },
      { owner: 'deep', Repo: 'api' },
      { owner: 'deep', repo: 'api', OWNER: 'beta' },
      { owner: 'deep/a', repo: 'b' },
    ])('denies %j', (given) => stopped(call('repo', given, { as }), 'argument-not-allowed'));

    test('holds each of several names, which may have slashes', async () => {
      await allowed(call('copy', { from: 'acme/api', to: 'deep/a/b' }, { as }));
      await stopped(call('copy', { from: 'acme/api', to: 'beta/api' }, { as }), 'argument-outside-slice');
    });
  });

  describe('arguments', () => {
    test('lets the listed values through', () => allowed(call('kinds', { kind: 'jobs', dry: true })));

    test.each([
      { dry: true },
      { kind: 'pods' },
      { kind: 'secrets', dry: true },
      { kind: 'Pods', dry: true },
      { kind: ['pods'], dry: true },
      { Kind: 'pods', dry: true },
      { kind: 'pods', KIND: 'secrets', dry: true },
      { kind: 'pods', dry: false },
    ])('denies %j', (given) => stopped(call('kinds', given), 'argument-not-allowed'));
  });

  test('"rows: arguments" wants a stream named', async () => {
    await allowed(call('named', { slug: 'alpha' }));
    await stopped(call('named', { slug: '' }), 'no-stream-named');
    await allowed(call('named', { slug: 'alpha', session: null }));
    await stopped(call('named', { slug: [], SLUG: 'alpha' }), 'argument-not-allowed');
    await stopped(call('named', { slug: [[false], 'alpha'] }), 'argument-not-allowed');
  });

  test('a watched key is found in any letter case, nested or in embedded JSON', async () => {
    for (const given of [{ SLUG: 'beta' }, { filter: [{ Slug: 'beta' }] }, { filter: '{"slug":"beta"}' }]) {
      await stopped(call('plain', given), 'argument-outside-slice');
    }
  });
});

describe('in a query', () => {
  const get = (path, as) => fitting.send('GET', path, { as });
  const urlOf = async (path, as) => (await allowed(get(path, as))).received.url;

  test('inject repeats its parameter, and leaves the others as they were written', async () => {
    const others = 'id=12345678901234567890&q=a+b%20c&flag';
    expect(await urlOf(`/search?${others}`, 'two')).toBe(`/search?project=alpha&project=beta&${others}`);
    expect(await urlOf('/search_text', 'two')).toBe('/search_text?project=alpha%2Cbeta');
  });

  test('inject keeps a name and drops a blank', async () => {
    expect(await urlOf('/search?project=&project=beta', 'two')).toBe('/search?project=beta');
    expect(await urlOf('/search?project[]=')).toBe('/search?project=alpha');
    await stopped(get('/search?project=alpha,'), 'argument-not-allowed');
  });

  test('a blank beside a name is denied only where the arguments keep rows apart', async () => {
    await stopped(get('/named?slug=&slug=alpha'), 'argument-not-allowed');
    await allowed(get('/plain?slug=&slug=alpha'));
  });

  test('a filter in the query does not stand in for the one in the body', async () => {
    const { received } = await allowed(fitting.send('POST', '/search?project=alpha', { body: '{}' }));
    expect(received.body).toBe('{"project":["alpha"]}');
  });

  test('inject denies a body that has no place for it', () =>
    stopped(fitting.send('POST', '/search', { body: '[]' }), 'argument-not-allowed'));

  test('require reads the path and the query, and denies a part with two values', async () => {
    await allowed(get('/repos/acme/api', 'repo'));
    await allowed(get('/repo?owner=acme&repo=api', 'repo'));
    await stopped(get('/repos/beta/api', 'repo'), 'argument-outside-slice');
    await stopped(get('/repos/acme/api?owner=beta', 'repo'), 'argument-not-allowed');
    await stopped(get('/repo?owner=acme&repo=api&repo[]=billing', 'repo'), 'argument-not-allowed');
  });

  test('every occurrence of a listed argument must be allowed', async () => {
    await allowed(get('/kinds?kind=pods&dry=true'));
    await stopped(get('/kinds?kind=pods&dry=true&kind=secrets'), 'argument-not-allowed');
  });
});

describe('body: form', () => {
  const post = (path, body) => fitting.send('POST', path, { body, headers: FORM });

  test('is forwarded as it was written', async () => {
    const { received } = await allowed(post('/form', 'slug=alpha&q=a+b%20c'));
    expect(received.body).toBe('slug=alpha&q=a+b%20c');
    expect(received.headers['content-type']).toMatch(/^application\/x-www-form-urlencoded/);
  });

  test.each([
    'slug=beta',
    'slug=alpha&slug=beta',
    'slug[]=beta',
    'slug=alpha,beta',
    'sl%75g=beta',
    'filter[slug]=beta',
  ])('is read like a query: %s', (body) => stopped(post('/form', body), 'argument-outside-slice'));

  test('denies an operator', () => stopped(post('/form', 'slug[ne]=alpha'), 'argument-not-allowed'));

  test('takes an injected argument', async () => {
    expect((await allowed(post('/search_form', 'q=a+b&project='))).received.body).toBe('project=alpha&q=a+b');
  });

  test('is the only body that its route takes, and no other route takes one', async () => {
    expect(await fitting.send('POST', '/form', { body: '{}' })).toMatchObject({ status: 415, received: undefined });
    expect(await post('/plain', 'slug=alpha')).toMatchObject({ status: 415, received: undefined });
  });
});
