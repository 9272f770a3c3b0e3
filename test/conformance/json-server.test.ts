import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { JsonServer } from '../support/json-server.ts';
import { fence, JUNK, shippedPolicy } from '../support/real-server.ts';

const ROWS = {
  invoices: [
    { id: 1, org: 'alpha', title: 'Paper', amount: 10 },
    { id: 2, org: 'beta', title: 'Secret merger', amount: 900 },
    { id: 3, org: 'alpha', title: 'Ink', amount: 30 },
    { id: 4, title: 'Secret of nobody', amount: 1 },
  ],
  comments: [
    { id: 1, invoiceId: 1, body: 'Paid' },
    { id: 2, invoiceId: 2, body: 'Secret terms' },
  ],
};
/** As many as Express reads, of a parameter that the policy accepts. */
const FILLER = Array(1000).fill('_limit=99').join('&');

describe('policies/json-server.yaml, before json-server', () => {
  const server = new JsonServer();
  let api;

  beforeAll(async () => {
    await server.start(ROWS);
    api = await fence(server, shippedPolicy('json-server'), 'invoices', {
      acme: ['alpha=write'],
      beta: ['beta=write'],
      auditor: ['alpha=write', 'beta=read'],
    });
  });

  afterAll(() => Promise.all([api?.site.close(), server.close()]));

  const ids = async (...asked) => (await api.ok(...asked)).map(({ id }) => id);
  const expectUnchanged = async () => expect(await server.direct('GET /db')).toEqual(ROWS);

  test.each([
    ['acme', 'alpha'],
    ['beta', 'beta'],
  ])('%s makes, reads, changes and deletes an invoice and its comments', async (subject, org) => {
    const ok = (...asked) => api.ok(subject, ...asked);
    const invoice = await ok('POST /invoices', { title: 'Desk', amount: 200 });
    expect(invoice).toEqual({ id: 5, org, title: 'Desk', amount: 200 });
    await ok('PATCH /invoices/5', { amount: 250 });
    expect(await ok('GET /invoices/5')).toEqual({ ...invoice, amount: 250 });

    const kept = await ok('POST /comments', { invoiceId: 5, body: 'Due' });
    const mistake = await ok('POST /comments', { invoiceId: 5, body: 'Oops' });
    await ok(`PATCH /comments/${kept.id}`, { body: 'Overdue' });
    await ok(`DELETE /comments/${mistake.id}`);
    expect(await ok('GET /invoices/5/comments')).toEqual([{ ...kept, body: 'Overdue' }]);

    // The delete cascades to this invoice's comments, and no further.
    await ok('DELETE /invoices/5');
    await expectUnchanged();
  });

  test.each([
    ['', [1, 3]],
    ['?org=alpha', [1, 3]],
    ['?org=', [1, 3]],
    ['?q=ink', [3]],
    ['?amount_gte=20', [3]],
    ['?_sort=amount&_order=desc&_limit=1', [3]],
    ['?_sort=org&_order=desc&_page=2&_limit=1', [3]],
  ])('GET /invoices%s filters, sorts and pages over own rows only', async (query, expected) => {
    expect(await ids('acme', `GET /invoices${query}`)).toEqual(expected);
  });

  test('a caller with two orgs reads both, and writes where it may', async () => {
    expect(await ids('auditor', 'GET /invoices')).toEqual([1, 2, 3]);
    expect(await ids('auditor', 'GET /invoices/2/comments')).toEqual([2]);
    expect(await api.outcome('auditor', 'DELETE /invoices/2')).toBe('owner-not-held');
    expect(await api.outcome('auditor', 'PATCH /comments/2', { body: 'x' })).toBe('owner-not-held');
    await expectUnchanged();
  });

  test.each(['q=Secret+m', 'q=Secret+x', 'title=Secret+merger', 'title=Secret+x', 'amount_gte=900', 'amount_gte=901'])(
    "the search %s does not show whether one of beta's rows matches",
    async (query) => expect(await api.ok('acme', `GET /invoices?${query}`)).toEqual([]),
  );

  describe('with 1,000 other parameters', () => {
    test('json-server drops a filter that comes after them', async () => {
      expect(await server.direct(`GET /invoices?${JUNK}&org=alpha`)).toEqual(ROWS.invoices);
    });

    test('unknown ones are denied', async () => {
      expect(await api.outcome('acme', `GET /invoices?${JUNK}`)).toBe('argument-not-accepted');
    });

    test("accepted ones do not push out the gateway's filter", async () => {
      expect(await ids('acme', `GET /invoices?${FILLER}`)).toEqual([1, 3]);
      expect(await ids('acme', `GET /invoices/1/comments?${FILLER}`)).toEqual([1]);
    });

    test("nor the caller's own, or a search would be refused just when it matches beta's text", async () => {
      expect(await ids('acme', `GET /invoices?q=Secret&${FILLER}&org=alpha`)).toEqual([]);
    });

    test('nor do empty ones, which Express counts too', async () => {
      expect(await ids('acme', `GET /invoices?q=Secret${'&'.repeat(1000)}org=alpha`)).toEqual([]);
    });
  });

  const REFUSED = {
    'owner-not-held': [
      ['PATCH /invoices/2', { amount: 0 }],
      ['DELETE /invoices/2'],
      ['DELETE /invoices/%32'],
      ['DELETE /invoices/4'],
      ['DELETE /invoices/99'],
      ['DELETE /invoices/1,2'],
      ['DELETE /invoices/2?id=1'],
      ['PATCH /invoices/2', { id: 1, amount: 0 }],
      ['PATCH /invoices/1', { id: 2 }],
      ['PATCH /invoices/1', { id: [1, 2] }],
      ['GET /invoices/2/comments'],
      ['GET /invoices/2/comments?invoiceId=1'],
      ['GET /invoices/1/comments?invoiceId=2'],
      ['POST /comments', { invoiceId: 2, body: 'x' }],
      ['POST /comments', { invoiceId: '2', body: 'x' }],
      ['POST /comments', { invoiceId: [1, 2], body: 'x' }],
      ['POST /comments?invoiceId=1', { invoiceId: 2, body: 'x' }],
      // The next invoice, whoever makes it, would get this comment.
      ['POST /comments', { invoiceId: 5, body: 'x' }],
      ['PATCH /comments/2', { body: 'x' }],
      ['DELETE /comments/2'],
    ],
    'argument-not-accepted': [
      ['GET /invoices?ORG=beta'],
      ['GET /invoices?org_ne=alpha'],
      ['GET /invoices?title_like=^S'],
      ['GET /invoices?_embed=comments'],
      ['GET /invoices?callback=f'],
      ['GET /invoices/1?_embed=invoices'],
      ['GET /invoices/1/comments?_expand=invoice'],
      ['DELETE /invoices/1?_delay=60000'],
      ['POST /invoices', { id: 2, title: 'x' }],
      ['POST /invoices', { title: 'x', invoiceId: 2 }],
      ['POST /comments', { id: 2, invoiceId: 1 }],
      ['PATCH /invoices/1', { org: null }],
      ['PATCH /invoices/1', [{ commentId: 2 }]],
      ['PATCH /invoices/1', '{"__proto__":{"amount":0}}'],
      ['PATCH /comments/1', { invoiceId: 2 }],
    ],
    'argument-outside-slice': [
      ['GET /invoices?org=beta'],
      ['GET /invoices?org=alpha&org=beta'],
      ['GET /invoices?%6Frg=beta'],
      ['POST /invoices', { org: 'beta', title: 'x' }],
      ['POST /invoices', { org: ['alpha', 'beta'], title: 'x' }],
      ['POST /invoices?org=alpha', { org: 'beta', title: 'x' }],
    ],
    'foreign-row': [['GET /invoices/4']],
    undeclared: [
      ['GET /db'],
      ['GET /comments'],
      ['GET /comments/2'],
      ['GET /comments/2/invoices'],
      ['GET /invoices/1/invoices'],
      ['GET /INVOICES/2'],
      ['DELETE /Invoices/2'],
      ['PUT /invoices/2', { org: 'alpha' }],
      ['POST /invoices/2/comments', { body: 'x' }],
    ],
  };

  describe.each(Object.entries(REFUSED))('acme is denied as %s', (cause, requests) => {
    test.each(requests.map(([request, body = '']) => [request, body]))('%s %j', async (request, body) => {
      expect(await api.outcome('acme', request, body || undefined)).toBe(cause);
      await expectUnchanged();
    });
  });

  test.each([
    ['GET /invoices/2', ''],
    ['GET /invoices/99', ''],
    ['GET /invoices?org[]=beta', ''],
    ['GET /invoices?[org]=beta', ''],
    ['GET /invoices/1%2F..%2F2/comments', ''],
    ['GET /invoices/2%2Fcomments', ''],
    ['DELETE /invoices/1/../2', ''],
    ['DELETE /invoices/1%2F..%2F2', ''],
    ['DELETE /invoices/2/', ''],
    ['DELETE /invoices/1%3F', ''],
    ['DELETE /invoices/2#/../1', ''],
    ['PATCH /invoices/1', { org: 'beta' }],
    ['PATCH /invoices/1', { ORG: 'beta' }],
    ['PATCH /invoices/2?_method=GET', { amount: 0 }],
    ['POST /invoices', [{ title: 'x' }]],
    ['POST /comments', '{"invoiceId":1,"invoiceId":2}'],
    ['POST /comments', '{"invoiceId":1,"invoice\\u0049d":2}'],
    ['POST /comments', { body: 'x' }],
    ['POST /comments', { '': [{ invoiceId: 1 }], body: 'x' }],
    ['POST /comments', [{ invoiceId: 1 }, { invoiceId: 2 }]],
    // Stored, this would make every tenant's DELETE fail.
    ['POST /comments', { invoiceId: null, body: 'x' }],
    ['POST /comments?invoiceId=1', { invoiceId: null, body: 'x' }],
    ['POST /comments', { invoiceId: [], body: 'x' }],
    ['POST /comments', { invoiceId: { id: 1 }, body: 'x' }],
    ['POST /comments', { invoiceid: 1, invoiceId: 2 }],
    ['POST /comments', { invoiceid: 1, body: 'x' }],
    ['POST /comments?invoiceId=1', { body: 'x' }],
  ])('%s %j is refused too', async (request, body) => {
    const { status, text } = await api.send('acme', request, body || undefined);
    expect([400, 403]).toContain(status);
    expect(text).not.toContain('Secret');
    await expectUnchanged();
  });

  test('a form is refused, though json-server would read it', async () => {
    const form = { 'content-type': 'application/x-www-form-urlencoded' };
    expect(await api.outcome('acme', 'PATCH /invoices/1', 'org=beta', form)).toBe(415);
    await expectUnchanged();
  });

  test('a header cannot turn one method into another', async () => {
    const override = { 'x-http-method-override': 'GET' };
    const comment = await api.ok('acme', 'POST /comments', { invoiceId: 1, body: 'x' }, override);
    expect(comment).toEqual({ id: 3, invoiceId: 1, body: 'x' });
    await api.ok('acme', 'DELETE /comments/3');
    await expectUnchanged();
  });
});
