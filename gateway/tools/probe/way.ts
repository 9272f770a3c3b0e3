import type { Principal } from '../../core/access/principal.ts';
import type { Media } from '../../core/answer/media-type.ts';
import type { Json } from '../../core/json.ts';
import type { Permit } from '../../core/request/authorize.ts';

/** One of the streams that are probed, with the principal of a tenant that may read it and nothing else. */
export interface Prober {
  readonly stream: string;
  readonly principal: Principal;
}

/** One way to reach one tool: MCP, or one of its routes. */
export interface Way {
  readonly via: string;
  /** Authorizes a call and makes it. Throws a `Denial` or an `InputError` if it gets no answer. */
  call(prober: Prober, given: Json): Promise<RawAnswer>;
}

/** What the upstream said to a permitted call. Nothing has checked it. */
export interface RawAnswer {
  readonly permit: Permit;
  readonly surface: 'body' | 'message';
  readonly status: number;
  readonly media: Media;
  /** The body, or the data of each event. */
  readonly parts: readonly Buffer[];
  /** Set if the answer says that the call failed. */
  readonly error: string | undefined;
}

/** The reason for not making a call that lacks arguments. */
export function needsArguments(missing: readonly string[]): string {
  return `it needs ${missing.map((name) => JSON.stringify(name)).join(', ')}: give a value in the --arguments file`;
}

/** The start of an upstream's error text, on one line. */
export function excerpt(text: string): string {
  return text.trim().slice(0, 200).replace(/\s+/g, ' ');
}
