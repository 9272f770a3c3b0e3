import type { Headers } from '../headers.ts';
import type { Json } from '../json.ts';
import type { CheckedEvent } from '../verdict.ts';
import { Checked, type Chunks } from './checked.ts';
import type { IncomingEvent } from './events.ts';
import type { Inspection } from './inspection.ts';
import { hideNotFound } from './not-found.ts';

/** How one answer is read: as a JSON API's, or as an MCP server's. */
export interface Protocol {
  readonly surface: 'body' | 'message';
  /**
   * What an event stream would be: a `call` that ends with its answer, a `feed` that a tool may keep open, a
   * `listener` that belongs to no call, or a call `resumed`, whose first part has already left.
   */
  readonly stream: 'call' | 'feed' | 'listener' | 'resumed';
  /** What becomes of a 2xx body that is not JSON. */
  readonly otherBodies: 'if-opaque' | 'dropped' | 'denied';
  /** Headers of the gateway's own, such as a sealed session id. They are read as the answer begins to leave. */
  readonly headers?: Headers;
  /** The id of the MCP request whose response has yet to leave. */
  readonly awaited?: Json | undefined;
  /** The sealed id of a listener's event that was refused. */
  readonly refusedId?: string | undefined;
  /** Whether a status tells that something exists, or does not. */
  hides(status: number, inspection: Inspection): boolean;
  body(source: Chunks, inspection: Inspection, options: { lines: boolean; status: number }): Promise<Checked>;
  /** Gives nothing for an event that is to be left out. */
  event(event: IncomingEvent, inspection: Inspection): Promise<CheckedEvent | undefined>;
}

/** Whether a thing exists is data. */
const TELLING_STATUSES = [403, 404, 410];

/** A JSON API's answers. */
export const PLAIN: Protocol = {
  surface: 'body',
  stream: 'feed',
  otherBodies: 'if-opaque',
  hides: (status, { unrestricted, notFound }) =>
    !unrestricted && (TELLING_STATUSES.includes(status) || notFound.statuses.includes(status)),

  async body(source, inspection, { lines, status }) {
    const body = await Checked.narrowed(source, inspection, lines ? 'lines' : 'body', status);
    hideNotFound(body, inspection);
    return body;
  },

  async event({ data, ...fields }, inspection) {
    if (!data) return fields;
    if (inspection.unrestricted) return { ...fields, body: Checked.opaque(data, inspection) };
    const body = await (inspection.opaque
      ? Checked.text(data, inspection)
      : Checked.narrowed(data, inspection, 'body', 200));
    hideNotFound(body, inspection);
    return { ...fields, body };
  },
};
