import type { IncomingEvent } from '../core/answer/events.ts';
import type { Chunks, Inspected } from '../core/answer/inspected.ts';
import type { Inspection } from '../core/answer/inspection.ts';
import type { Headers } from '../core/headers.ts';
import type { Claim } from '../core/request/authorize.ts';
import type { OutgoingEvent } from './outlet.ts';

/** What a front end knows about an answer that the pipeline does not. */
export interface Dialect {
  readonly surface: 'body' | 'message';
  readonly claim: Claim;
  /**
   * What an event stream would be: a `call` that ends with its answer, a `feed` that a tool may keep open, a
   * `listener` that belongs to no call, or a call `resumed`, whose first part has already left.
   */
  readonly stream: 'call' | 'feed' | 'listener' | 'resumed';
  /** Headers of the front end's own, such as a sealed session id. They are read as the answer begins. */
  readonly headers: Headers;
  /** Whether a status tells that something exists, or does not. */
  hides(status: number, inspection: Inspection): boolean;
  /** What becomes of a 2xx body that is not JSON. */
  readonly otherBodies: 'if-opaque' | 'dropped' | 'denied';
  body(source: Chunks, inspection: Inspection, options: { lines: boolean; status: number }): Promise<Inspected>;
  /** Checks one event. Gives nothing for one that is to be left out. */
  event(event: IncomingEvent, inspection: Inspection): Promise<OutgoingEvent | undefined>;
}
