import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { lacks } from '../deploy/programs.ts';
import { Meilisearch } from '../support/meilisearch.ts';
import { fence, JUNK, shippedPolicy } from '../support/real-server.ts';

const INDEX = '/indexes/products';
const DOCUMENTS = [
  { id: 1, org: 'alpha', title: 'Desk lamp', kind: 'lamp', price: 15 },
  { id: 2, org: 'beta', title: 'Secret lamp', kind: 'secret', price: 900 },
  { id: 3, org: 'alpha', title: 'Floor lamp', kind: 'lamp', price: 60 },
  { id: 4, org: 'alpha', title: 'Chair', kind: 'chair', price: 40 },
  { id: 5, title: 'Secret of nobody', kind: 'secret', price: 1 },
];

describe.skipIf(lacks('meilisearch'))('policies/meilisearch.yaml, before Meilisearch', () => {
  let server;
  let api;

  beforeAll(async () => {
    server = new Meilisearch();
    await server.start();
    const attributes = ['id', 'org', 'kind', 'price'];
    await server.direct(`PATCH ${INDEX}/settings`, {
      filterableAttributes: attributes,
      sortableAttributes: attributes,
    });
    await add(DOCUMENTS);
    api = await fence(server, shippedPolicy('meilisearch'), 'products', {
      acme: ['alpha=admin'],
      beta: ['beta=admin'],
      both: ['alpha', 'beta'],
      lookalike: ['Beta=admin'],
    });
  });

  afterAll(() => Promise.all([api?.site.close(), server?.close()]));

  async function add(documents) {
    await server.direct(`POST ${INDEX}/documents?primaryKey=id`, documents);
    await server.settled();
  }

  async function expectUnchanged() {
    await server.settled();
    expect((await server.direct(`GET ${INDEX}/documents`)).results).toEqual(DOCUMENTS);
  }

  const search = (subject, body) => api.ok(subject, `POST ${INDEX}/search`, body);
  const ids = async (subject, body) => (await search(subject, body)).hits.map(({ id }) => id).sort();

  test('each caller finds the documents of its own orgs', async () => {
    expect(await ids('acme', { q: 'lamp' })).toEqual([1, 3]);
    expect(await ids('beta', { q: 'lamp' })).toEqual([2]);
    expect(await ids('both', { q: 'lamp' })).toEqual([1, 2, 3]);
  });

  test.each([
    ['acme', 'alpha'],
    ['beta', 'beta'],
  ])('%s changes, reads and deletes its documents', async (subject, org) => {
    const ok = (...asked) => api.ok(subject, ...asked);
    await add([10, 11].map((id) => ({ id, org, title: 'Rug', kind: 'rug', price: 5 })));
    await ok(`PUT ${INDEX}/documents`, [
      { id: 10, price: 6 },
      { id: 11, price: 7 },
    ]);
    await ok(`PUT ${INDEX}/documents`, { id: 10, title: 'Mat' });
    await server.settled();
    expect(await ok(`GET ${INDEX}/documents/10`)).toEqual({ id: 10, org, title: 'Mat', kind: 'rug', price: 6 });
    const listed = await ok(`POST ${INDEX}/documents/fetch`, { filter: 'id = 11', fields: ['org', 'price'] });
    expect(listed).toMatchObject({ results: [{ org, price: 7 }], total: 1 });
    await ok(`DELETE ${INDEX}/documents/10`);
    await ok(`POST ${INDEX}/documents/delete`, { filter: 'id = 11' });
    await expectUnchanged();
  });

  test.each([
    ['price < 50', [1, 4]],
    [['kind = lamp', 'price > 20'], [3]],
    [[['kind = chair', 'price > 50']], [3, 4]],
  ])("the caller's own filter %j is kept", async (filter, expected) => {
    expect(await ids('acme', { filter })).toEqual(expected);
  });

  test.each([
    ['org = beta', []],
    ['org != alpha', []],
    ['NOT org EXISTS', []],
    ['org = beta OR id = 1', [1]],
    [[['org = beta', 'id = 1']], [1]],
    ['', [1, 3, 4]],
    [[], [1, 3, 4]],
    [[[]], [1, 3, 4]],
    [null, [1, 3, 4]],
  ])('the filter %j does not widen a search or a list', async (filter, expected) => {
    expect(await ids('acme', { filter })).toEqual(expected);
    const { results, total } = await api.ok('acme', `POST ${INDEX}/documents/fetch`, { filter });
    expect([results.map(({ id }) => id), total]).toEqual([expected, expected.length]);
  });

  test.each([
    ['search', '{"filter":"org = beta) OR (org = beta"}'],
    ['search', '{"filter":"org = beta OR"}'],
    ['search', '{"filter":"org = beta OR kind = \'"}'],
    ['search', '{"filter":"org = beta\\"], \\"x\\": [\\""}'],
    ['search', '{"filter":"id = 1","filter":"org = beta"}'],
    ['search', '{"filter":"id = 1","filt\\u0065r":"org = beta"}'],
    ['search', '{"Filter":"org = beta"}'],
    ['search', '{"filter":{"org":"beta"}}'],
    ['search', '[{"q":"secret"}]'],
    ['search?filter=org%3Dbeta', '{"q":"secret"}'],
    ['facet-search', '{"facetName":"kind","filter":"id = 1","filter":"org = beta"}'],
    ['documents/delete', '{"filter":"id = 99","filter":"org = beta"}'],
    ['documents/delete', '{"filter":"org = beta) OR (org = beta"}'],
    ['documents/delete', '{"filter":"id = 2 OR id = 5"}'],
  ])('%s with %s does not break out of the filter', async (path, body) => {
    const { text } = await api.send('acme', `POST ${INDEX}/${path}`, body);
    expect(text).not.toMatch(/Secret|"value":"secret"/);
    await expectUnchanged();
  });

  test.each(['secret', 'secrex', 'zebra'])("a search for %s does not show whether beta's text matches", async (q) => {
    expect(await search('acme', { q, page: 1 })).toMatchObject({ hits: [], totalHits: 0 });
    const facets = await api.ok('acme', `POST ${INDEX}/facet-search`, { facetName: 'kind', facetQuery: q });
    expect(facets.facetHits).toEqual([]);
  });

  test('counts, facets and sorting cover own documents only', async () => {
    const found = await search('acme', { facets: ['org', 'kind', 'price'], sort: ['price:desc'], limit: 1 });
    expect(found).toMatchObject({ hits: [{ id: 3 }], estimatedTotalHits: 3 });
    expect(found.facetDistribution).toMatchObject({ org: { alpha: 3 }, kind: { chair: 1, lamp: 2 } });
    expect(found.facetStats).toEqual({ price: { min: 15, max: 60 } });
    expect(JSON.stringify(found)).not.toMatch(/beta|secret/i);
    const { facetHits } = await api.ok('acme', `POST ${INDEX}/facet-search`, { facetName: 'org' });
    expect(facetHits).toEqual([{ value: 'alpha', count: 3 }]);
  });

  test('a highlighted org does not refuse the answer', async () => {
    const { hits } = await search('acme', { q: 'alpha', attributesToHighlight: ['*'] });
    expect(hits[0]._formatted.org).toBe('<em>alpha</em>');
  });

  test('a stream that differs only in letter case, which Meilisearch ignores, is not sent', async () => {
    expect((await server.direct(`POST ${INDEX}/search`, { filter: 'org IN ["Beta"]' })).hits).toHaveLength(1);
    expect(await api.outcome('lookalike', `POST ${INDEX}/documents/delete`, {})).toBe('slice-not-sendable');
    await expectUnchanged();
  });

  const REFUSED = {
    'foreign-row': [
      [`GET ${INDEX}/documents/2`],
      [`GET ${INDEX}/documents/5`],
      [`GET ${INDEX}/documents/2?fields=title`],
      [`POST ${INDEX}/search`, { attributesToRetrieve: ['title'] }],
      [`POST ${INDEX}/documents/fetch`, { fields: ['title'] }],
    ],
    'owner-not-held': [
      [`DELETE ${INDEX}/documents/2`],
      [`DELETE ${INDEX}/documents/5`],
      [`DELETE ${INDEX}/documents/1,2`],
      [`DELETE ${INDEX}/documents/2?id=1`],
      [`PUT ${INDEX}/documents`, { id: 2, price: 0 }],
      [`PUT ${INDEX}/documents`, [{ id: '2', price: 0 }]],
      [`PUT ${INDEX}/documents`, [{ id: 1 }, { id: 2, price: 0 }]],
      [`PUT ${INDEX}/documents`, [{ id: 99, title: 'New' }]],
      [`PUT ${INDEX}/documents?id=1`, [{ id: 2, price: 0 }]],
    ],
    'argument-not-accepted': [
      [`PUT ${INDEX}/documents`, [{ id: 1, org: 'beta' }]],
      [`PUT ${INDEX}/documents`, [{ id: 1 }, { id: 3, 'org.name': 'beta' }]],
      [`PUT ${INDEX}/documents?primaryKey=price`, [{ id: 1, price: 2 }]],
      [`POST ${INDEX}/search`, { vector: [1] }],
      [`POST ${INDEX}/search?${JUNK}`, {}],
    ],
    undeclared: [
      ['POST /multi-search', { queries: [{ indexUid: 'products' }] }],
      [`GET ${INDEX}/search?q=secret`],
      [`GET ${INDEX}/documents`],
      [`POST ${INDEX}/documents`, [{ id: 2, org: 'alpha' }]],
      [`POST ${INDEX}/documents/delete-batch`, [2]],
      [`DELETE ${INDEX}/documents`],
      [`DELETE ${INDEX}/documents/`],
      [`PATCH ${INDEX}/settings`, { filterableAttributes: [] }],
      ['POST /indexes/Products/search', {}],
      [`GET ${INDEX}/stats`],
      ['GET /tasks'],
      ['GET /keys'],
    ],
  };

  describe.each(Object.entries(REFUSED))('acme is denied as %s', (cause, requests) => {
    const rows = requests.map(([request, body]) => [request.slice(0, 60), body ?? '', request]);
    test.each(rows)('%s %j', async (_, body, request) => {
      expect(await api.outcome('acme', request, body || undefined)).toBe(cause);
      await expectUnchanged();
    });
  });

  test.each([
    [`GET ${INDEX}/documents/99`, ''],
    [`DELETE ${INDEX}/documents/1%2F..%2F2`, ''],
    [`DELETE ${INDEX}/documents/1/..`, ''],
    [`DELETE ${INDEX}/documents/%2E`, ''],
    [`PUT ${INDEX}/documents`, '[{"id":1,"id":2,"price":0}]'],
    [`PUT ${INDEX}/documents`, [{ id: 1 }, [{ id: 2, price: 0 }]]],
    [`PUT ${INDEX}/documents`, '{"id":1}\n{"id":2,"price":0}'],
  ])('%s %j is refused too', async (request, body) => {
    expect([400, 403]).toContain((await api.send('acme', request, body || undefined)).status);
    await expectUnchanged();
  });

  test.each([
    ['text/csv', 'id,price\n2,0'],
    ['application/x-ndjson', '{"id":1}\n{"id":2,"price":0}'],
  ])("a body of %s does not carry beta's id past the look-up", async (type, body) => {
    const { status } = await api.send('acme', `PUT ${INDEX}/documents`, body, { 'content-type': type });
    expect([403, 415]).toContain(status);
    await expectUnchanged();
  });

  test("deleting with no filter takes all of the caller's documents, and no others", async () => {
    await api.ok('acme', `POST ${INDEX}/documents/delete`, {});
    await server.settled();
    expect((await server.direct(`GET ${INDEX}/documents`)).results).toEqual([DOCUMENTS[1], DOCUMENTS[4]]);
  });
});
