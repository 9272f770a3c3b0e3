import type { Inspected } from '../core/answer/inspected.ts';
import type { Headers } from '../core/headers.ts';

/** A server-sent event. One with no fields is a keep-alive. Its `id` and `name` hold bytes, as Latin-1. */
export interface OutgoingEvent {
  readonly id?: string | undefined;
  readonly name?: string | undefined;
  readonly retry?: number | undefined;
  readonly data?: Inspected | undefined;
}

/** The way back to the caller. It carries inspected bytes and nothing else. */
export interface Outlet {
  readonly state: 'waiting' | 'events' | 'bytes' | 'done';
  /** Sends a whole answer. */
  answer(status: number, headers: Headers, body: Inspected): void;
  /** Begins an answer that comes in parts. */
  open(kind: 'events' | 'bytes', status: number, headers: Headers): void;
  event(event: OutgoingEvent): void;
  write(bytes: Inspected): void;
  /** Pending while the caller is slow to read. */
  drained(): Promise<void> | undefined;
  end(): void;
  /** Breaks off, so that the caller cannot take what it has for a whole answer. */
  cut(): void;
}
