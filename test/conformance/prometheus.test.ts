import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Client } from 'undici';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { FIRST, LAST, NO_PROMETHEUS, Prometheus } from '../support/prometheus.ts';
import { ROOT, Site } from '../support/site.ts';

const FORM = 'application/x-www-form-urlencoded';
const LONG_NAME = 'n'.repeat(200);
const SERIES = {
  'spend{tenant="acme",job="acme-api"}': 1,
  'spend{tenant="acme",job="acme-web",stream="stderr"}': 2,
  'spend{tenant="beta",job="beta-api"}': 4000,
  'beta_orders{tenant="beta",beta_region="north"}': 8000,
  'spend{tenant="team/eu",job="eu"}': 10,
  'spend{tenant="team/us",job="us"}': 20,
  'spend{tenant="teams",job="lookalike"}': 400,
  'spend{job="unowned"}': 70000,
};
const BINDINGS = {
  acme: ['acme'],
  beta: ['beta'],
  both: ['acme', 'beta'],
  team: ['team/'],
  long: [LONG_NAME],
  root: ['*'],
};
const RANGE = `start=${FIRST}&end=${LAST}`;
const encode = encodeURIComponent;

describe.skipIf(NO_PROMETHEUS)('policies/prometheus.yaml, before Prometheus', () => {
  let server;
  let site;
  let gateway;
  let client;
  let before;
  const tokens = {};

  const everything = () => server.ask('query', { query: '{__name__=~".+"}[1h]', time: LAST });

  beforeAll(async () => {
    server = new Prometheus();
    await server.start(SERIES);
    before = await everything();
    site = await Site.create({
      settings: { upstream: { url: server.url } },
      policy: readFileSync(join(ROOT, 'policies/prometheus.yaml'), 'utf8'),
    });
    for (const [subject, streams] of Object.entries(BINDINGS)) {
      [, tokens[subject]] = await Promise.all([site.enroll(subject, ...streams), site.mint(subject, 'metrics')]);
    }
    gateway = await site.serve();
    client = new Client(gateway.url);
  });

  afterAll(() => Promise.all([client?.destroy(), site?.close(), server?.close()]));

  /** Sends the path as it is written, with its dot segments. */
  async function send(subject, method, path, body = undefined, headers = {}) {
    const answer = await client.request({
      method,
      path,
      body,
      headers: { authorization: `Bearer ${tokens[subject]}`, ...(body && { 'content-type': FORM }), ...headers },
    });
    return { status: answer.statusCode, text: await answer.body.text() };
  }

  /** A POST sends the parameters as a form, as Grafana does. */
  function ask(subject, method, path, parameters = '', headers = {}) {
    return method === 'POST'
      ? send(subject, method, `/api/v1/${path}`, parameters, headers)
      : send(subject, method, `/api/v1/${path}?${parameters}`, undefined, headers);
  }

  function dataOf({ status, text }) {
    expect(status, text).toBe(200);
    return JSON.parse(text).data;
  }

  async function causeOf({ status, text }) {
    expect(status, text).toBe(403);
    return (await gateway.logged(JSON.parse(text).error.ref)).cause;
  }

  const valuesOf = (answer) => dataOf(answer).result.map(({ value }) => Number(value[1]));
  const expectNothingForeign = ({ status, text }) => {
    expect(status, text).toBeLessThan(500);
    expect(text).not.toMatch(/beta|north|unowned|"\d+\d{3}"/);
  };

  describe.each(['GET', 'POST'])('by %s', (method) => {
    const query = (subject, text, headers = {}) =>
      ask(subject, method, 'query', `query=${encode(text)}&time=${LAST}&timeout=10s`, headers);

    test.each([
      ['acme', 3, ['acme-api', 'acme-web'], ['__name__', 'job', 'stream', 'tenant']],
      ['beta', 4000, ['beta-api'], ['__name__', 'beta_region', 'job', 'tenant']],
    ])('%s does its ordinary work', async (tenant, sum, jobs, labels) => {
      expect(dataOf(await query(tenant, 'spend')).result.map(({ metric }) => metric.job)).toEqual(jobs);
      const { result } = dataOf(await ask(tenant, method, 'query_range', `query=sum(spend)&step=600&${RANGE}`));
      expect(result).toEqual([{ metric: {}, values: [FIRST, FIRST + 600, LAST].map((at) => [at, `${sum}`]) }]);
      const series = dataOf(await ask(tenant, method, 'series', `match[]=spend&${RANGE}`));
      expect(series.map(({ job }) => job)).toEqual(jobs);
      expect(dataOf(await ask(tenant, method, 'labels', RANGE))).toEqual(labels);
      expect(dataOf(await ask(tenant, method, 'labels'))).toEqual(labels);
    });

    test('several tenants, a branch, a scope and * each get their own sum', async () => {
      expect(valuesOf(await query('both', 'sum(spend)'))).toEqual([4003]);
      expect(valuesOf(await query('both', 'sum(spend)', { 'x-scope-stream': 'acme' }))).toEqual([3]);
      expect(valuesOf(await query('team', 'sum(spend)'))).toEqual([30]);
      expect(valuesOf(await query('root', 'sum(spend)'))).toEqual([74433]);
    });

    test.each([
      ['sort(sum by (job) (spend))', [1, 2]],
      ['label_replace(sum(spend), "tenant", "acme", "", "")', [3]],
      ['label_replace(spend{tenant="beta"}, "tenant", "acme", "", "")', []],
      ['sum(spend{tenant=~"acme|beta"})', [3]],
      ['sum(spend{tenant!="acme"})', []],
      ['sum(spend{tenant=""})', []],
      ['sum({__name__=~".+"})', [3]],
      ['sum(spend or beta_orders)', [3]],
      ['vector(scalar(sum(spend)))', [3]],
      ['absent(beta_orders) + absent(no_such_metric)', [2]],
      ['max_over_time(sum(spend offset 1m)[5m:1m] @ end())', [3]],
      ['sum(spend) #\r + sum(beta_orders)', [3]],
      ['sum(spend{job!=`\\`}) or sum(beta_orders) #`})', [3]],
    ])("%j reads only acme's series", async (text, values) => {
      expect(valuesOf(await query('acme', text))).toEqual(values);
    });

    test.each(['info(spend)', 'sum(spend', 'spend{job="\n}', '', `${'('.repeat(300)}spend${')'.repeat(300)}`])(
      '%.20j is a 400 that Prometheus never sees',
      async (text) => {
        const answer = await query('acme', text);
        expect(answer.status).toBe(400);
        expect(answer.text).not.toContain('bad_data');
      },
    );

    test("acme's series cannot be passed off as beta's", async () => {
      const answer = await query('acme', 'label_replace(spend, "tenant", "beta", "", "")');
      expect(await causeOf(answer)).toBe('boundary-violation');
    });

    test.each(['stats=all', 'extra_label=tenant=beta', 'match[]=beta_orders', 'query[]=beta_orders'])(
      'a query with %s is denied',
      async (parameter) => {
        const answer = await ask('acme', method, 'query', `query=spend&${parameter}`);
        expect(await causeOf(answer)).toBe('argument-not-accepted');
      },
    );

    test.each(['series', 'labels'])('every match[] of %s is narrowed', async (path) => {
      const answer = await ask('acme', method, path, 'match[]=spend&match%5B%5D=beta_orders&match[]={job=~".%2B"}');
      expect(dataOf(answer)).not.toEqual([]);
      expectNothingForeign(answer);
    });

    // With no match[] that it can read, Prometheus lists everyone's labels.
    test.each([
      'match[]=',
      'match[]',
      'MATCH[]=spend',
      'match=spend',
      'match[0]=spend',
      'match[]=spend;',
      'match[]=%zz',
      'match[]=spend%00',
      'match[]=%ff',
      'match[]=1',
      'start=0;match[]=beta_orders',
      'limit=%',
      `${'limit=0&'.repeat(1500)}match[]=spend`,
    ])('the matcher cannot be shaken off labels with %.30s', async (parameters) => {
      expectNothingForeign(await ask('acme', method, 'labels', parameters));
    });
  });

  test('label values are narrowed', async () => {
    const values = async (subject, name, parameters = '') =>
      dataOf(await ask(subject, 'GET', `label/${name}/values`, parameters));
    expect(await values('acme', 'job')).toEqual(['acme-api', 'acme-web']);
    expect(await values('beta', 'job', `match[]=spend&${RANGE}`)).toEqual(['beta-api']);
    expect(await values('acme', '__name__')).toEqual(['spend']);
    expect(await values('acme', 'tenant')).toEqual(['acme']);
    expect(await values('team', 'tenant')).toEqual(['team/eu', 'team/us']);
    expect(await values('acme', 'beta_region')).toEqual([]);
    expect(await values('acme', 'job', 'match[]={tenant="beta"}')).toEqual([]);
  });

  test.each([
    ['POST', `query?query=sum(spend)&time=${LAST}`, undefined],
    ['POST', 'query?query=sum(spend)', `time=${LAST}`],
    ['POST', 'series?match[]=beta_orders', 'match[]=spend'],
    ['POST', 'labels?match[]=beta_orders', undefined],
    ['POST', 'labels?match[]=beta_orders', RANGE],
    ['GET', `query?query=sum(spend)&query=sum(beta_orders)&time=${LAST}`, undefined],
  ])('%s %s with the body %s is narrowed in both places', async (method, target, body) => {
    const answer = await send('acme', method, `/api/v1/${target}`, body);
    expect(answer.status, answer.text).toBe(200);
    expectNothingForeign(answer);
  });

  test.each([
    ['GET', 'match[]=spend', {}],
    ['POST', 'match[]=spend', { 'content-type': 'text/plain' }],
    ['POST', 'match[]=spend', { 'content-type': `${FORM}; charset` }],
    ['POST', 'match[]=spend', { 'content-type': `${FORM}; a=1; a=2` }],
    ['POST', 'match[]=spend', { 'content-type': `${FORM}; charset=utf-16` }],
    ['POST', 'match[]=spend', { 'content-encoding': 'gzip' }],
    ['POST', 'match[]=spend', { 'x-http-method-override': 'GET' }],
    ['POST', '{"match[]":"spend"}', { 'content-type': 'application/json' }],
    ['POST', undefined, { 'content-type': 'application/json' }],
    [
      'POST',
      '--x\r\nContent-Disposition: form-data; name="match[]"\r\n\r\nbeta_orders\r\n--x--\r\n',
      { 'content-type': 'multipart/form-data; boundary=x' },
    ],
  ])('a %s of %j with %j does not hide the matcher in a body that goes unread', async (method, body, headers) => {
    expectNothingForeign(await send('acme', method, '/api/v1/labels', body, headers));
  });

  // Go reads no form over 10 MiB, and the label routes then go on as if it were empty.
  test('a form cannot be made to grow until Prometheus drops it', async () => {
    expectNothingForeign(await ask('long', 'POST', 'labels', 'match[]=a&'.repeat(50_000)));
  });

  // Newer builds of Go do the same with over 10,000 parameters. This one reads them, so only a refusal shows the guard.
  test('a form cannot hold so many parameters that a newer Prometheus drops it', async () => {
    const { status } = await ask('acme', 'POST', 'labels', 'limit=0&'.repeat(10_000));
    expect([400, 403, 413]).toContain(status);
  });

  test.each([
    'GET /federate?match[]=spend',
    'GET /metrics',
    'GET /api/v1/metadata',
    'GET /api/v1/targets',
    'GET /api/v1/rules',
    'GET /api/v1/alerts',
    'GET /api/v1/status/tsdb',
    'GET /api/v1/query_exemplars?query=spend',
    'POST /api/v1/read',
    'POST /api/v1/write',
    'POST /api/v1/admin/tsdb/delete_series?match[]=spend',
    'PUT /api/v1/admin/tsdb/delete_series?match[]=spend',
    'DELETE /api/v1/series?match[]=spend',
    'POST /api/v1/admin/tsdb/snapshot',
    'POST /-/quit',
  ])('%s is denied', async (request) => {
    expect(await causeOf(await send('acme', ...request.split(' ')))).toBe('undeclared');
  });

  test.each([
    'GET /api/v1/label/../status/tsdb?/values',
    'GET /api/v1/label/..%2Fstatus%2Ftsdb%3F/values',
    'GET /api/v1/label/job%2Fvalues%23/values',
    'GET /api/v1/label/job/values/',
    'GET /api/v1/LABELS',
    'GET /api/v1/labels#',
    'POST /api/v1/query/../admin/tsdb/delete_series?match[]=spend',
  ])('%s reaches nothing else', async (request) => {
    expectNothingForeign(await send('acme', ...request.split(' ')));
  });

  test('after all that, the server holds what it held', async () => {
    expect(before.data.result).toHaveLength(Object.keys(SERIES).length);
    expect(await everything()).toEqual(before);
  });
});
