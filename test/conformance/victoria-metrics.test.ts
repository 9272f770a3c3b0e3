import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { ROOT, Site } from '../support/site.ts';
import { NO_VICTORIA_METRICS, VictoriaMetrics } from '../support/victoria-metrics.ts';

const FILTERS = { acme: '?extra_label=tenant=acme', beta: '?extra_label=tenant=beta' };
const AT = Math.floor(Date.now() / 1000) - 120;
const RANGE = `start=${AT - 60}&end=${AT + 60}`;
const TIME = `time=${AT + 1}`;
/** Every request whose answer holds the `tenant` label. */
const LABELLED = [
  `GET query?query=up&${TIME}`,
  `POST query?query=up&${TIME}`,
  `GET query?query=up[1h]&${TIME}`,
  `GET query_range?query=up&step=30&${RANGE}`,
  `POST query_range?query=up&step=30&${RANGE}`,
  `GET series?match[]=up&${RANGE}`,
  `POST series?match[]=up&${RANGE}`,
  'GET export?match[]=up',
  `GET label/tenant/values?${RANGE}`,
];

describe.skipIf(NO_VICTORIA_METRICS)('policies/victoriametrics.yaml, before VictoriaMetrics and vmauth', () => {
  let database;
  let site;
  let gateway;
  const tokens = {};

  beforeAll(async () => {
    database = new VictoriaMetrics();
    await database.start();
    await database.insert([
      `up{tenant="acme",job="acme-api"} 1 ${AT}000`,
      `up{tenant="beta",job="beta-api"} 42 ${AT}000`,
      `beta_orders{tenant="beta",beta_region="north"} 7 ${AT}000`,
    ]);
    site = await Site.create({
      settings: { upstream: { url: database.vmauthUrl } },
      policy: readFileSync(join(ROOT, 'policies/victoriametrics.yaml'), 'utf8'),
    });
    for (const [subject, ...streams] of [
      ['acme', 'acme'],
      ['beta', 'beta'],
      ['both', 'acme', 'beta'],
    ]) {
      [, tokens[subject]] = await Promise.all([site.enroll(subject, ...streams), site.mint(subject, 'metrics')]);
    }
    site.write('probe.yaml', {
      query: { query: 'up', time: AT + 1 },
      query_range: { query: 'up', start: AT - 60, end: AT + 60, step: 30 },
      series: { 'match[]': 'up', start: AT - 60 },
      export: { 'match[]': 'up' },
      label_values: { name: 'job' },
    });
    gateway = await site.serve();
  });

  afterAll(() => Promise.all([site?.close(), database?.close()]));

  /** A POST sends the parameters as a form, as Grafana does. */
  async function ask(subject, request, headers = {}) {
    const [, method, path, query] = /^(\w+) ([^?]+)\??(.*)$/.exec(request);
    const form = method === 'POST';
    const response = await fetch(`${gateway.url}/api/v1/${path}${form ? '' : `?${query}`}`, {
      method,
      headers: {
        authorization: `Bearer ${tokens[subject]}`,
        ...(form && { 'content-type': 'application/x-www-form-urlencoded' }),
        ...headers,
      },
      body: form ? query : undefined,
    });
    return { status: response.status, text: await response.text() };
  }

  function denialOf({ status, text }) {
    expect(status).toBe(403);
    return gateway.logged(JSON.parse(text).error.ref);
  }

  /** It names no tenant, so only vmauth's filter decides it: 1 is acme's, 42 is beta's and 43 is both. */
  const sumOf = ({ text }) => JSON.parse(text).data.result.map(({ value }) => Number(value[1]));

  async function probe() {
    const flags = ['--stream', 'acme', '--stream', 'beta', '--arguments', 'probe.yaml', '--json'];
    const { status, stdout } = await site.run('probe', ...flags);
    return {
      status,
      verdicts: Object.fromEntries(JSON.parse(stdout).results.map((each) => [each.tool, each.verdict])),
    };
  }

  describe('with a filter for each tenant', () => {
    beforeAll(() => database.authorize(FILTERS));

    test.each(LABELLED)("%s shows each tenant its own series and not the other's", async (request) => {
      for (const [own, other] of [
        ['acme', 'beta'],
        ['beta', 'acme'],
      ]) {
        const { status, text } = await ask(own, request);
        expect(status).toBe(200);
        expect(text).toContain(`"${own}"`);
        expect(text).not.toContain(other);
      }
    });

    test('label names and values are narrowed too', async () => {
      const data = async (subject, request) => JSON.parse((await ask(subject, request)).text).data;
      expect(await data('acme', 'GET labels')).toEqual(['__name__', 'job', 'tenant']);
      expect(await data('beta', 'POST labels')).toContain('beta_region');
      expect(await data('acme', 'GET label/__name__/values')).toEqual(['up']);
      expect(await data('acme', 'GET label/job/values')).toEqual(['acme-api']);
    });

    test('a caller with two tenants picks one with a scope header', async () => {
      const request = `GET query?query=sum(up)&${TIME}`;
      expect(await denialOf(await ask('both', request))).toMatchObject({ cause: 'slice-not-sendable' });
      expect(sumOf(await ask('both', request, { 'x-scope-stream': 'beta' }))).toEqual([42]);
    });

    describe.each(['GET', 'POST'])('a %s cannot widen the filter', (method) => {
      test.each([
        'extra_label=tenant=beta',
        'extra%5Flabel=tenant%3Dbeta',
        'extra_filters={tenant="beta"}',
        'extra_filters[]={tenant=~".*"}',
      ])('with %s, which is denied', async (parameter) => {
        const answer = await ask('acme', `${method} query?query=sum(up)&${TIME}&${parameter}`);
        expect(await denialOf(answer)).toMatchObject({ cause: 'argument-outside-slice' });
      });

      test.each([
        ['query=sum(up{tenant="beta"})', []],
        ['query=sum(up{tenant=~".*"})', [1]],
        ['query=sum({__name__!=""})', [1]],
        ['query=sum({__graphite__="*"})', [1]],
        ['query=sum(up or beta_orders)', [1]],
        ['query=sum(up)&match[]=beta_orders&nocache=1', [1]],
      ])('with %s, which is let through', async (query, sum) => {
        expect(sumOf(await ask('acme', `${method} query?${query}&${TIME}`))).toEqual(sum);
      });

      test.each(['extra_label=', 'extra_label=acme', 'extra_filters=', 'x=1;extra_label=tenant=beta'])(
        'with %s, which names no other stream',
        async (parameter) => {
          const answer = await ask('acme', `${method} query?query=sum(up)&${TIME}&${parameter}`);
          if (answer.status === 200) expect([[], [1]]).toContainEqual(sumOf(answer));
          else expect(answer.text).not.toContain('"result"');
        },
      );
    });

    test("a cached range of one tenant's is not served to the other", async () => {
      const request = `GET query_range?query=sum(up)&step=30&${RANGE}`;
      expect((await ask('beta', request)).text).toContain('"42"');
      const { text } = await ask('acme', request);
      expect(text).toContain('"1"');
      expect(text).not.toContain('"42"');
    });

    test('the series count ignores the filter, which is why the policy leaves it out', async () => {
      const direct = await fetch(`${database.vmauthUrl}/api/v1/series/count`, {
        headers: { authorization: 'Bearer acme' },
      });
      expect((await direct.json()).data).toEqual([3]);
      expect(await denialOf(await ask('acme', 'GET series/count'))).toMatchObject({ cause: 'undeclared' });
    });

    test('probe finds no leak, and says where the check is blind', async () => {
      expect(await probe()).toEqual({
        status: 0,
        verdicts: {
          query: 'narrowed',
          query_range: 'narrowed',
          series: 'narrowed',
          export: 'narrowed',
          tenant_values: 'narrowed',
          labels: 'blind',
          label_values: 'blind',
        },
      });
    });
  });

  describe("with acme's extra_label removed", () => {
    beforeAll(() => database.authorize({ ...FILTERS, acme: '' }));

    test.each(LABELLED)('%s is refused to acme and still served to beta', async (request) => {
      const answer = await ask('acme', request);
      expect(answer.text).not.toContain('beta');
      expect(await denialOf(answer)).toMatchObject({ cause: 'boundary-violation' });
      expect((await ask('beta', request)).status).toBe(200);
    });

    test('the ledger says which label gave it away', async () => {
      const { ref } = await denialOf(await ask('acme', LABELLED[0]));
      expect(JSON.parse(await site.ok('why', ref, '--json')).detail).toMatchObject({ key: 'tenant', slug: 'beta' });
    });

    test("an aggregate leaks unseen, as the policy's comment warns", async () => {
      expect(sumOf(await ask('acme', `GET query?query=sum(up)&${TIME}`))).toEqual([43]);
    });

    test('probe finds the leak', async () => {
      expect(await probe()).toMatchObject({
        status: 1,
        verdicts: { query: 'leaks', export: 'leaks', tenant_values: 'leaks' },
      });
    });
  });
});
