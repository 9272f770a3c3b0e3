import { validateHeaderName, validateHeaderValue } from 'node:http';
import { InputError, printable, suggestion } from '../../config/input-error.ts';

const PROTOCOLS = ['http/protobuf', 'http/json'] as const;
const SAMPLERS = ['always_on', 'always_off', 'traceidratio'].flatMap((name) => [name, `parentbased_${name}`]);

type Environment = Readonly<Record<string, string | undefined>>;

/** What the gateway must know itself. The SDK reads the other standard variables. */
export interface TraceSettings {
  readonly url: string;
  readonly protocol: (typeof PROTOCOLS)[number];
  /** The share of traces that are recorded. */
  readonly ratio: number;
  /** A caller's decision to record, or not to, is kept. */
  readonly followsParent: boolean;
}

/**
 * Nothing if traces are off. The SDK would pass over a bad value and send to localhost, send with no key, or record
 * everything, so one is an `InputError` here. No message quotes an endpoint or a header, which can hold a key.
 */
export function readTraceSettings(env: Environment): TraceSettings | undefined {
  const given = (name: string) => env[name]?.trim() || undefined;
  const ofExporter = (what: string) => [`OTEL_EXPORTER_OTLP_TRACES_${what}`, `OTEL_EXPORTER_OTLP_${what}`];
  const choice = <T extends string>(name: string, known: readonly T[], unset: T): T => {
    const value = given(name)?.toLowerCase() ?? unset;
    if (known.includes(value as T)) return value as T;
    throw new InputError(`${name} is "${printable(value)}", which is not supported: ${suggestion(value, known)}`);
  };

  const endpoint = ofExporter('ENDPOINT').find(given);
  if (!endpoint || given('OTEL_SDK_DISABLED')?.toLowerCase() === 'true') return undefined;
  const exporters = given('OTEL_TRACES_EXPORTER')
    ?.toLowerCase()
    .split(/\s*,\s*/);
  if (!exporters?.includes('otlp') && choice('OTEL_TRACES_EXPORTER', ['otlp', 'none'], 'otlp') === 'none') {
    return undefined;
  }

  const protocol = choice(ofExporter('PROTOCOL').find(given) ?? '', PROTOCOLS, 'http/protobuf');
  for (const name of ofExporter('HEADERS')) requireHeaders(name, given(name));
  const sampler = choice('OTEL_TRACES_SAMPLER', SAMPLERS, 'parentbased_always_on');
  return {
    url: urlOf(endpoint, given(endpoint) ?? ''),
    protocol,
    ratio: sampler.endsWith('ratio') ? ratioOf(given('OTEL_TRACES_SAMPLER_ARG')) : Number(sampler.endsWith('on')),
    followsParent: sampler.startsWith('parentbased'),
  };
}

/** The endpoint for traces is used as it is. The one for all signals is a base. */
function urlOf(name: string, text: string): string {
  if (!/^https?:\/\//i.test(text) || !URL.canParse(text)) {
    throw new InputError(`${name} must be a URL that starts with http:// or https://`);
  }
  const url = new URL(text);
  if (!name.includes('TRACES')) url.pathname = `${url.pathname.replace(/\/$/, '')}/v1/traces`;
  return url.href;
}

function ratioOf(text = '1'): number {
  const ratio = Number(text);
  if (ratio >= 0 && ratio <= 1) return ratio;
  throw new InputError(`OTEL_TRACES_SAMPLER_ARG is "${printable(text)}": give a number from 0 to 1, such as 0.01`);
}

function requireHeaders(variable: string, text = ''): void {
  for (const pair of text.split(',').filter((each) => each.trim())) {
    try {
      const [name = '', value = ''] = pair.split(/=(.*)/s, 2).map((part) => decodeURIComponent(part.trim()));
      validateHeaderName(value && name);
      validateHeaderValue(name, value);
    } catch {
      throw new InputError(`${variable} must be written as name=value,name=value, with "%" and "," percent-encoded`);
    }
  }
}
