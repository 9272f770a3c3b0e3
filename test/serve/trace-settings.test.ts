import fc from 'fast-check';
import { expect, test } from 'vitest';
import { InputError } from '../../gateway/config/input-error.ts';
import { readTraceSettings } from '../../gateway/serve/tracing/settings.ts';
import { runs } from '../support/fuzz.ts';

const ON = { OTEL_EXPORTER_OTLP_ENDPOINT: 'http://collector.invalid:4318' };
const DEFAULTS = {
  url: 'http://collector.invalid:4318/v1/traces',
  protocol: 'http/protobuf',
  ratio: 1,
  followsParent: true,
};

test.each([
  [{}, {}],
  [
    { OTEL_EXPORTER_OTLP_ENDPOINT: ' https://collector.invalid/otlp/\r\n' },
    { url: 'https://collector.invalid/otlp/v1/traces' },
  ],
  [{ OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: 'https://other.invalid/in' }, { url: 'https://other.invalid/in' }],
  [{ OTEL_EXPORTER_OTLP_PROTOCOL: 'grpc', OTEL_EXPORTER_OTLP_TRACES_PROTOCOL: 'HTTP/JSON' }, { protocol: 'http/json' }],
  [{ OTEL_SDK_DISABLED: 'false', OTEL_TRACES_EXPORTER: 'console, otlp', OTEL_TRACES_SAMPLER: '' }, {}],
  [{ OTEL_EXPORTER_OTLP_HEADERS: 'authorization=Basic YQ==, x-a=%2C,' }, {}],
  [{ OTEL_TRACES_SAMPLER: 'always_on', OTEL_TRACES_SAMPLER_ARG: 'unused' }, { followsParent: false }],
  [{ OTEL_TRACES_SAMPLER: 'parentbased_always_off' }, { ratio: 0 }],
  [{ OTEL_TRACES_SAMPLER: 'parentbased_traceidratio', OTEL_TRACES_SAMPLER_ARG: '0.01' }, { ratio: 0.01 }],
  [{ OTEL_TRACES_SAMPLER: 'traceidratio' }, { followsParent: false }],
])('reads %j', (env, settings) => {
  expect(readTraceSettings({ ...ON, ...env })).toEqual({ ...DEFAULTS, ...settings });
});

test.each([{ OTEL_EXPORTER_OTLP_ENDPOINT: ' ' }, { OTEL_SDK_DISABLED: 'TRUE' }, { OTEL_TRACES_EXPORTER: 'none' }])(
  'is off with %j, whatever else is wrong',
  (env) => expect(readTraceSettings({ ...ON, OTEL_EXPORTER_OTLP_PROTOCOL: 'grpc', ...env })).toBeUndefined(),
);

test.each([
  ['OTEL_EXPORTER_OTLP_ENDPOINT', 'collector:4318', 'http://'],
  ['OTEL_EXPORTER_OTLP_TRACES_ENDPOINT', 'http://', 'http://'],
  ['OTEL_EXPORTER_OTLP_TRACES_PROTOCOL', 'grpc', 'http/protobuf'],
  ['OTEL_TRACES_EXPORTER', 'zipkin', 'otlp'],
  ['OTEL_TRACES_SAMPLER', 'traceid_ratio', 'did you mean "traceidratio"'],
  ['OTEL_TRACES_SAMPLER_ARG', '1%', 'from 0 to 1'],
  ['OTEL_TRACES_SAMPLER_ARG', '10', 'from 0 to 1'],
  ['OTEL_EXPORTER_OTLP_HEADERS', 'authorization: Bearer key', 'name=value'],
  ['OTEL_EXPORTER_OTLP_HEADERS', 'authorization: Basic YQ==', 'name=value'],
  ['OTEL_EXPORTER_OTLP_TRACES_HEADERS', 'x-key=a%0Ab', 'name=value'],
])('names %s when it is %s', (name, value, advice) => {
  const read = () => readTraceSettings({ ...ON, OTEL_TRACES_SAMPLER: 'traceidratio', [name]: value });
  expect(read).toThrow(`${name} `);
  expect(read).toThrow(advice);
});

test('any endpoint or header is taken, or refused without being quoted', () => {
  const text = fc.string({ unit: fc.constantFrom('http://', ...'a=,%:@/ \n[é') });
  const name = fc.constantFrom('OTEL_EXPORTER_OTLP_ENDPOINT', 'OTEL_EXPORTER_OTLP_HEADERS');
  const property = fc.property(name, text, text, (name, before, after) => {
    let settings;
    try {
      settings = readTraceSettings({ ...ON, [name]: `${before}SECRET${after}` });
    } catch (error) {
      expect(error).toBeInstanceOf(InputError);
      expect(error.message).not.toContain('SECRET');
      return;
    }
    expect(new URL(settings.url).pathname).toMatch(/\/v1\/traces$/);
  });
  fc.assert(property, runs(500));
});
