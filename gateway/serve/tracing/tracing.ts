import { randomFillSync } from 'node:crypto';
import { ROOT_CONTEXT, type SpanContext, SpanKind, TraceFlags, trace } from '@opentelemetry/api';
import {
  ParentBasedSampler,
  type Sampler,
  SamplingDecision,
  TraceIdRatioBasedSampler,
} from '@opentelemetry/sdk-trace-base';
import type { Report } from '../../config/settings.ts';
import type { HttpFrontEnd } from '../../proxy/http/front-end.ts';
import { CallTrace, type Recorder } from './call-trace.ts';
import type { Arrival } from './conventions.ts';
import { Outbox } from './outbox.ts';
import type { TraceSettings } from './settings.ts';
import type { SpanRecord } from './span-record.ts';

/** One process's traces. */
export class Tracing implements Recorder {
  readonly #sampler: Sampler;
  readonly #random = Buffer.alloc(4096);
  #used = this.#random.length;

  private constructor(
    { ratio, followsParent }: TraceSettings,
    private readonly outbox: Outbox,
  ) {
    const root = new TraceIdRatioBasedSampler(ratio);
    this.#sampler = followsParent ? new ParentBasedSampler({ root }) : root;
  }

  static async start(settings: TraceSettings, report: Report): Promise<Tracing> {
    const tracing = new Tracing(settings, await Outbox.open(settings, report));
    report('traces are on', { collector: new URL(settings.url).origin, protocol: settings.protocol });
    return tracing;
  }

  follow(front: HttpFrontEnd, arrival: Arrival): CallTrace {
    return new CallTrace(this, front, arrival);
  }

  /** The sampler is shown nothing of the call, so its decision says nothing of it. */
  spanUnder(parent: SpanContext | undefined): SpanContext {
    const traceId = parent?.traceId ?? this.#id(16);
    const context = parent ? trace.setSpanContext(ROOT_CONTEXT, { ...parent, isRemote: true }) : ROOT_CONTEXT;
    const { decision } = this.#sampler.shouldSample(context, traceId, '', SpanKind.SERVER, {}, []);
    const traceFlags = decision === SamplingDecision.RECORD_AND_SAMPLED ? TraceFlags.SAMPLED : TraceFlags.NONE;
    return { traceId, spanId: this.spanId(), traceFlags };
  }

  spanId(): string {
    return this.#id(8);
  }

  record(describe: () => SpanRecord[]): void {
    this.outbox.add(describe);
  }

  close(): Promise<void> {
    return this.outbox.close();
  }

  /** The SDK's ids come from `Math.random`. From a few, a caller could count the look-ups that were made in between. */
  #id(bytes: number): string {
    if (this.#used + bytes > this.#random.length) {
      randomFillSync(this.#random);
      this.#used = 0;
    }
    this.#used += bytes;
    return this.#random.toString('hex', this.#used - bytes, this.#used);
  }
}
