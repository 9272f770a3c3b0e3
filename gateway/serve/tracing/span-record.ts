import type { Attributes, SpanContext, SpanKind } from '@opentelemetry/api';

/** A span that has ended, as plain data. It is an error if it has an `error.type`. */
export interface SpanRecord {
  readonly name: string;
  readonly kind: SpanKind;
  readonly context: SpanContext;
  readonly parent: SpanContext | undefined;
  readonly link?: SpanContext | undefined;
  /** In milliseconds since 1970. */
  readonly start: number;
  readonly end: number;
  readonly attributes: Attributes;
}

/** To the export thread. `calls` is JSON: a list of each call's spans. */
export type Delivery = { readonly calls: string; readonly isLast: boolean };

/** From it. It is `ready` at its start and after each delivery, and `done` once the last has been sent or given up. */
export type Notice = 'ready' | 'done' | { readonly problem: string };
