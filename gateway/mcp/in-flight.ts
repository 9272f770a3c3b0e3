import { LRUCache } from 'lru-cache';
import { Rejection } from '../denial/rejection.ts';
import type { Json } from '../rules/json.ts';
import { idKey } from './message.ts';

const ABANDONED_CHARACTERS = 16 * 1024 * 1024;

/**
 * The request ids that the upstream may still answer. Servers route an answer by session and id, so a second request
 * with the same id could be handed the first one's answer, and have it checked by the wrong tool's rules.
 */
export class InFlight {
  readonly #open = new Map<string, () => Promise<void>>();
  /** Requests whose stream ended before their response. The server may be at work on them still. */
  readonly #abandoned: LRUCache<string, true>;

  constructor(upstreamTimeoutMs: number) {
    this.#abandoned = new LRUCache({
      ttl: upstreamTimeoutMs,
      maxSize: ABANDONED_CHARACTERS,
      sizeCalculation: (_, key) => key.length + 100,
    });
  }

  /** Runs a request's exchange with the upstream, with its id taken until {@link answered}. */
  async holding(session: string, id: Json, exchange: () => Promise<void>): Promise<void> {
    const key = keyOf(session, id);
    if (this.#open.has(key) || this.#abandoned.has(key)) {
      throw new Rejection(400, 'A request with this id is still in flight on this session. Use a new id.');
    }
    this.#open.set(key, exchange);
    try {
      await exchange();
    } finally {
      // Once it was answered, a later request may have taken the id.
      if (this.#open.get(key) === exchange && this.#open.delete(key)) this.#abandoned.set(key, true);
    }
  }

  answered(session: string, id: Json): void {
    const key = keyOf(session, id);
    this.#open.delete(key);
    this.#abandoned.delete(key);
  }
}

function keyOf(session: string, id: Json): string {
  return `${session}\n${idKey(id)}`;
}
