import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import { stripVTControlCharacters } from 'node:util';
import { afterEach, beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { lacks } from '../deploy/programs.ts';
import { startCollector } from '../support/collector.ts';
import { freePort } from '../support/free-port.ts';
import { useRig } from '../support/rig.ts';
import { sendJson } from '../support/upstream.ts';
import { until } from '../support/waiting.ts';

const TRACE = 'a'.repeat(32);
const traceparent = `00-${TRACE}-${'b'.repeat(16)}-01`;
const LOST = 'spans may be lost';
const NEVER = { OTEL_BSP_SCHEDULE_DELAY: '600000' };

const rig = useRig({
  policy: { tools: { show: { classes: ['stream-state'], routes: ['GET /invoices'] } } },
  bindings: [{ subject: 'acme', streams: ['alpha'] }],
});

let collector;
beforeEach(async () => {
  collector = await startCollector();
});
afterEach(() => Promise.all([collector.close(), ...rig.site.gateways.map((gateway) => gateway.stop('SIGKILL'))]));

const serve = (env, more, args) => rig.serve(more, { env: { ...collector.env, ...env }, args });
const calls = () => collector.spans().filter(({ kind }) => kind === 'server');

async function callMany(gateway, count, options) {
  for (let done = 0; done < count; done += 10) {
    const answers = await Promise.all(Array.from({ length: 10 }, () => gateway.get('/invoices', options)));
    expect(answers.map(({ status }) => status)).toEqual(Array(10).fill(200));
  }
}

describe('the standard variables', () => {
  test('set the endpoint, the headers, the service and its resource', async () => {
    const gateway = await serve({
      OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: `${collector.url}/own?key=SECRET`,
      OTEL_EXPORTER_OTLP_HEADERS: 'authorization=Bearer%20SECRET,x-team=a',
      OTEL_SERVICE_NAME: 'fence',
      OTEL_RESOURCE_ATTRIBUTES: 'deployment.environment.name=test',
    });
    await gateway.get('/invoices', { headers: { traceparent } });
    const [{ resource }] = await collector.trace(TRACE);
    expect(resource).toMatchObject({ 'service.name': 'fence', 'deployment.environment.name': 'test' });
    expect(collector.received[0]).toMatchObject({
      url: '/own?key=SECRET',
      headers: { authorization: 'Bearer SECRET', 'x-team': 'a' },
    });
    expect(gateway.said('traces are on')).toMatchObject([{ collector: collector.url }]);
    expect(gateway.events.join()).not.toContain('SECRET');
  });

  test('set the sampler, and the upstream is told of just the calls that are recorded', async () => {
    const gateway = await serve({ OTEL_TRACES_SAMPLER: 'traceidratio', OTEL_TRACES_SAMPLER_ARG: '0.5' });
    await callMany(gateway, 60);
    await gateway.stop();
    const sent = rig.upstream.received.map(({ headers }) => headers.traceparent.split('-'));
    const recorded = sent.filter(([, , , flags]) => flags === '01').map(([, id]) => id);
    expect(
      calls()
        .map(({ traceId }) => traceId)
        .sort(),
    ).toEqual(recorded.sort());
    expect([0, 60]).not.toContain(recorded.length);
  });

  test("can overrule a caller's decision to record", async () => {
    const gateway = await serve({ OTEL_TRACES_SAMPLER: 'always_off' });
    await gateway.get('/invoices', { headers: { traceparent } });
    await gateway.stop();
    expect(rig.last.headers.traceparent).toMatch(/-00$/);
    expect(collector.received).toEqual([]);
  });
});

describe('with traces off', () => {
  /** Serves one call, and gives the OpenTelemetry packages that were imported, or required from those. */
  async function loadedWith(env) {
    rig.site.write('loaded.txt', '');
    rig.site.write(
      'hooks.mjs',
      `import { appendFileSync } from 'node:fs';
       export async function resolve(specifier, context, next) {
         appendFileSync('loaded.txt', specifier + '\\n');
         return next(specifier, context);
       }`,
    );
    rig.site.write(
      'watch.mjs',
      `import { appendFileSync } from 'node:fs';
       import { createRequire, register } from 'node:module';
       register('./hooks.mjs', import.meta.url);
       process.on('exit', () => appendFileSync('loaded.txt', Object.keys(createRequire(import.meta.url).cache).join('\\n')));`,
    );
    const gateway = await serve({ ...env, NODE_OPTIONS: `--import ${pathToFileURL(rig.site.path('watch.mjs'))}` });
    rig.answers({}, 200, { traceparent });
    const answer = await gateway.get('/invoices', { headers: { traceparent, tracestate: 'a=1' } });
    await gateway.stop();
    const names = readFileSync(rig.site.path('loaded.txt'), 'utf8').matchAll(/@opentelemetry\/([\w-]+)/g);
    // prom-client requires the API, with or without traces.
    return {
      gateway,
      answer,
      loaded: [...new Set(Array.from(names, ([, name]) => name))].filter((name) => name !== 'api'),
    };
  }

  test.each([
    { OTEL_EXPORTER_OTLP_ENDPOINT: '' },
    { OTEL_SDK_DISABLED: 'true' },
    { OTEL_TRACES_EXPORTER: 'none' },
    { OTEL_EXPORTER_OTLP_PROTOCOL: 'grpc' },
  ])('by %j, no SDK is loaded and the headers cross as they came', async (env) => {
    const { gateway, answer, loaded } = await loadedWith(env);
    expect(loaded).toEqual([]);
    expect(rig.last.headers).toMatchObject({ traceparent, tracestate: 'a=1' });
    expect(answer.headers.traceparent).toBe(traceparent);
    expect(collector.received).toEqual([]);
    const problem =
      'OTEL_EXPORTER_OTLP_PROTOCOL is "grpc", which is not supported: use one of http/protobuf, http/json';
    expect(gateway.said('traces are off')).toMatchObject(env.OTEL_EXPORTER_OTLP_PROTOCOL ? [{ problem }] : []);
  });

  test('the same watch sees the SDK when they are on', async () => {
    expect((await loadedWith({})).loaded).toContain('sdk-trace-base');
  });
});

describe('at shutdown', () => {
  test('every worker sends what it holds', async () => {
    const gateway = await serve(NEVER, {}, ['--workers', '2']);
    await callMany(gateway, 20);
    expect(collector.received).toEqual([]);
    expect(await gateway.stop()).toBe(0);
    expect(calls()).toHaveLength(20);
    expect(new Set(calls().map(({ resource }) => resource['process.pid'])).size).toBe(2);
  });

  test('a call that ends during the shutdown is sent too', async () => {
    const gateway = await serve(NEVER);
    const held = rig.hold();
    const answer = gateway.get('/invoices');
    const response = await held;
    const exited = gateway.stop();
    await until(() => gateway.said('shutting down').length);
    sendJson(response, {});
    await Promise.all([answer, exited]);
    expect(calls()).toMatchObject([{ attributes: { 'http.response.status_code': 200 } }]);
  });

  // If either waited for the exporter, or the second for its grace period, the test would time out.
  test.each([1000, 600_000])('a collector that hangs is given up, with a grace period of %i ms', async (grace) => {
    collector.answer = () => {};
    const patient = { ...NEVER, OTEL_EXPORTER_OTLP_TIMEOUT: '600000', OTEL_BSP_EXPORT_TIMEOUT: '600000' };
    const gateway = await serve(patient, { shutdown_grace_ms: grace });
    await gateway.get('/invoices');
    expect(await gateway.stop()).toBe(0);
    if (grace > 1000) expect(gateway.said(LOST)).toMatchObject([{ problem: expect.stringContaining('in time') }]);
  });
});

describe('a collector that is away', () => {
  test('is reported once, leaves the gateway ready, and gets spans when it is back', async () => {
    const { port } = new URL(collector.url);
    await collector.close();
    const gateway = await serve({ OTEL_EXPORTER_OTLP_TIMEOUT: '200' });
    await callMany(gateway, 10);
    await until(() => gateway.said(LOST).length);
    await callMany(gateway, 50);
    expect((await gateway.ready())[0]).toBe(200);
    await once(collector.server.listen(port, '127.0.0.1'), 'listening');
    await gateway.get('/invoices', { headers: { traceparent } });
    await gateway.stop();
    expect(await collector.trace(TRACE)).toHaveLength(2);
    expect(gateway.said(LOST)).toMatchObject([{ problem: expect.stringContaining('ECONNREFUSED') }]);
  });

  test('holds up no call, and no more spans wait than the queue takes', async () => {
    const { answer } = collector;
    const held = new Promise((resolve) => {
      collector.answer = (_request, response) => resolve(response);
    });
    const gateway = await serve({
      OTEL_BSP_MAX_QUEUE_SIZE: '16',
      OTEL_BSP_MAX_EXPORT_BATCH_SIZE: '8',
      OTEL_EXPORTER_OTLP_TIMEOUT: '600000',
    });
    await callMany(gateway, 100);
    await held;
    expect(collector.received).toHaveLength(1);
    collector.answer = answer;
    const exited = gateway.stop();
    await until(() => collector.received.length > 1);
    sendJson(await held, {});
    await exited;
    expect(collector.spans().length).toBeLessThanOrEqual(16 + 8);
  });

  test('that refuses the key is reported by its status, and not in its own words', async () => {
    collector.answer = ({ headers }, response) => response.writeHead(401, headers['x-key']).end(headers['x-key']);
    const gateway = await serve({ OTEL_EXPORTER_OTLP_HEADERS: 'x-key=SECRET' });
    await gateway.get('/invoices');
    await gateway.stop();
    expect(gateway.said(LOST)).toMatchObject([{ problem: 'the collector answered 401' }]);
    expect(gateway.events.join()).not.toContain('SECRET');
  });
});

test('with several servers, a span names its own, and a path that none has is not named', async () => {
  const server = (path) => ({ path, policy: 'policy.yaml', upstream: { url: rig.upstream.url } });
  const issuers = [rig.issuer.entry];
  const resource = 'https://tools.example.com';
  rig.site.writeSettings({
    resource,
    issuers,
    policy: undefined,
    upstream: undefined,
    servers: ['/a', '/b'].map(server),
  });
  const gateway = await rig.site.serve({ env: collector.env });
  for (const path of ['/a', '/b', '/c']) {
    await gateway.get(`${path}/invoices`, { token: await rig.token('acme', { aud: `${resource}${path}/mcp` }) });
  }
  await gateway.stop();
  expect(collector.spans().map(({ name, attributes }) => [name, attributes['rowfence.server']])).toEqual([
    ['GET /a/invoices', '/a'],
    ['GET /invoices', undefined],
    ['GET /b/invoices', '/b'],
    ['GET /invoices', undefined],
    ['GET', undefined],
  ]);
});

// otel-tui is the OpenTelemetry Collector with a terminal for its exporter, so the test reads its screen.
describe.skipIf(lacks('otel-tui') || lacks('script'))("the OpenTelemetry Collector's receiver", () => {
  async function startViewer() {
    const [http, grpc] = [await freePort(), await freePort()];
    const flags = `--host 127.0.0.1 --http ${http} --grpc ${grpc} --disable-internal-metrics`;
    const child = spawn('script', ['-qefc', `echo $$; stty cols 240 rows 80; exec otel-tui ${flags}`, '/dev/null'], {
      env: { PATH: process.env.PATH, TERM: 'xterm', LANG: 'C.UTF-8', AUTH_TOKEN: 'key' },
    });
    const closed = once(child, 'close');
    let drawn = '';
    child.stdout.setEncoding('utf8').on('data', (text) => {
      drawn += text;
    });
    const pid = await until(() => Number.parseInt(drawn, 10));
    onTestFinished(() => process.kill(pid, 'SIGKILL') && closed);
    const url = `http://127.0.0.1:${http}`;
    await until(() => fetch(url).catch(() => false), 50);
    // A space may be drawn, or passed over.
    const shows = (text) =>
      until(() => stripVTControlCharacters(drawn).replaceAll(' ', '').includes(text.replaceAll(' ', '')));
    return { url, shows, press: (key) => child.stdin.write(key) };
  }

  test.each([
    ['protobuf, by default', { OTEL_EXPORTER_OTLP_PROTOCOL: '' }],
    ['JSON, compressed', { OTEL_EXPORTER_OTLP_COMPRESSION: 'gzip' }],
  ])('takes %s', async (_, env) => {
    const viewer = await startViewer();
    const gateway = await serve({
      ...env,
      OTEL_EXPORTER_OTLP_ENDPOINT: viewer.url,
      OTEL_EXPORTER_OTLP_HEADERS: 'authorization=Bearer%20key',
    });
    rig.results({});
    await gateway.call('show', {}, { headers: { traceparent } });
    await gateway.stop();
    expect(gateway.said(LOST)).toEqual([]);
    for (const text of [`rowfence (${TRACE})`, 'tools/call show', 'span count: 2']) await viewer.shows(text);
    viewer.press('\r');
    for (const text of ['kind: Server', `parent span id: ${'b'.repeat(16)}`, 'rowfence.tenant: acme'])
      await viewer.shows(text);
  });
});
