import { type SpanContext, SpanKind } from '@opentelemetry/api';
import { parseTraceParent } from '@opentelemetry/core';
import type { ClientMessage } from '../../core/mcp/message.ts';
import type { Permit } from '../../core/permit.ts';
import type { Outcome } from '../../proxy/front-end.ts';
import type { HttpFrontEnd } from '../../proxy/http/front-end.ts';
import type { Sending, Transport } from '../../proxy/parts.ts';
import { IN_META } from '../../proxy/transport/trace-parent.ts';
import { type Arrival, describeCall, describeSending, type Ended, rpcErrorIn, type Sent } from './conventions.ts';
import type { SpanRecord } from './span-record.ts';

/** What a call's trace needs of the process's. */
export interface Recorder {
  /** Makes the ids of a call's span, and decides whether it is recorded. */
  spanUnder(parent: SpanContext | undefined): SpanContext;
  spanId(): string;
  record(describe: () => SpanRecord[]): void;
}

interface Child extends Sent {
  readonly context: SpanContext;
  readonly start: number;
  /** When the upstream was last heard of. */
  end: number;
  failure: unknown;
}

/**
 * Watches one request. Until its answer has left it only notes ids and times, and it changes no decision: spans are
 * written afterwards. That also lets an MCP call join a parent that is known only once its body has been read.
 */
export class CallTrace implements Transport {
  readonly #start = performance.now();
  readonly #children: Child[] = [];
  #message: ClientMessage | undefined;
  #rpcError: string | undefined;
  #own: Pick<SpanRecord, 'context' | 'parent' | 'link'> | undefined;

  constructor(
    private readonly recorder: Recorder,
    private readonly front: HttpFrontEnd,
    private readonly arrival: Arrival,
  ) {
    const read = front.read.bind(front);
    const notingCall: typeof front.read = async (identity) => {
      const call = await read(identity);
      this.#message = call.message;
      if (call.id && this.#span.context.traceFlags) this.#watchReplies();
      return call;
    };
    front.read = notingCall;
  }

  send(permit: Permit, secret?: string): Sending {
    const context = { ...this.#span.context, spanId: this.recorder.spanId() };
    const start = performance.now();
    const sending = this.arrival.server.parts.transport.send(permit, secret, context);
    if (!context.traceFlags) return sending;
    const child = { permit, sending, context, start, end: start, failure: undefined };
    this.#children.push(child);
    watchAnswer(child);
    return sending;
  }

  /** `status` is that of the answer, if one began. Gives the trace's id. */
  end(outcome: Outcome, status: number | undefined, ms: number): string {
    const { context } = this.#span;
    if (context.traceFlags) this.recorder.record(() => this.#describe(outcome, status, this.#start + ms));
    return context.traceId;
  }

  /** MCP's conventions make the context in `_meta` the parent, and that of the HTTP request a link. */
  get #span() {
    if (this.#own) return this.#own;
    const inHeader = contextIn(this.front.headers.traceparent);
    const parent = contextIn(this.#message?.json.get(...IN_META)?.string) ?? inHeader;
    const link = inHeader?.spanId === parent?.spanId ? undefined : inHeader;
    this.#own = { context: this.recorder.spanUnder(parent), parent, link };
    return this.#own;
  }

  #watchReplies(): void {
    const { outlet } = this.front;
    const release = outlet.release.bind(outlet);
    const notingVerdict: typeof outlet.release = (verdict) => {
      release(verdict);
      if (verdict.body) this.#rpcError ??= rpcErrorIn(verdict.body);
    };
    outlet.release = notingVerdict;
  }

  #describe(outcome: Outcome, status: number | undefined, end: number): SpanRecord[] {
    const { rulebook, isMcp } = this.front;
    const [message, rpcError] = [this.#message, this.#rpcError];
    const ended: Ended = { arrival: this.arrival, rulebook, isMcp, message, rpcError, outcome, status };
    const epoch = epochNow();
    const { context: parent } = this.#span;
    return [
      { ...describeCall(ended), ...this.#span, kind: SpanKind.SERVER, start: epoch + this.#start, end: epoch + end },
      ...this.#children.map((child) => ({
        ...describeSending(ended, child),
        kind: SpanKind.CLIENT,
        context: child.context,
        parent,
        start: epoch + child.start,
        end: epoch + (child.sending.socket ? end : Math.min(child.end, end)),
      })),
    ];
  }
}

function contextIn(traceparent: unknown): SpanContext | undefined {
  return (typeof traceparent === 'string' && parseTraceParent(traceparent)) || undefined;
}

/** What to add to `performance.now()` for the time of day. `timeOrigin` is finer, until the system's clock is set. */
function epochNow(): number {
  const byClock = Date.now() - performance.now();
  return Math.abs(byClock - performance.timeOrigin) < 2 ? performance.timeOrigin : byClock;
}

/** Notes when the head and each part of an answer came, so that a child's span leaves out a denial's wait. */
function watchAnswer(child: Child): void {
  const heard = <T>(value: T): T => {
    child.end = performance.now();
    return value;
  };
  const failed = (reason: unknown): never => {
    child.failure = heard(reason);
    throw reason;
  };
  const watched = (body: AsyncIterable<Buffer>): AsyncIterable<Buffer> => ({
    [Symbol.asyncIterator]() {
      const parts = body[Symbol.asyncIterator]();
      return { next: () => parts.next().then(heard, failed), return: parts.return?.bind(parts) };
    },
  });
  const { sending } = child;
  const answer = sending.answer.bind(sending);
  const timed: Sending['answer'] = () =>
    answer().then((given) => heard({ ...given, body: watched(given.body) }), failed);
  sending.answer = timed;
}
