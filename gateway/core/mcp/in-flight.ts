import { LRUCache } from 'lru-cache';
import { Rejection } from '../denial.ts';
import type { Json } from '../json.ts';
import { idKey } from './message.ts';

const KEPT_CHARACTERS = 16 * 1024 * 1024;

/**
 * The request ids that the upstream may still answer. Servers route an answer by session and id, so a second request
 * with the same id could be handed the first one's answer, and have it checked by the wrong tool's rules.
 */
export class InFlight {
  readonly #open = new Map<string, unknown>();
  /** Requests whose stream ended before their response. The server may be at work on them still. */
  readonly #abandoned: LRUCache<string, string>;

  /** What each id was last used for. */
  readonly #lastUse = new LRUCache<string, string>({ maxSize: KEPT_CHARACTERS, sizeCalculation: sizeOf });

  constructor(upstreamTimeoutMs: number) {
    this.#abandoned = new LRUCache({ ttl: upstreamTimeoutMs, maxSize: KEPT_CHARACTERS, sizeCalculation: sizeOf });
  }

  /** Takes an id until it is {@link answered}. Gives what to call when the request's exchange is over. */
  take(session: string, id: Json, purpose: string): (wasSent: boolean) => void {
    const key = keyOf(session, id);
    if (this.#open.has(key) || this.#abandoned.has(key)) {
      throw new Rejection(400, 'A request with this id is still in flight on this session. Use a new id.');
    }
    const end = (wasSent: boolean) => {
      // Once it was answered, a later request may have taken the id.
      if (this.#open.get(key) === end && this.#open.delete(key) && wasSent) this.#abandoned.set(key, '');
    };
    this.#open.set(key, end);
    this.#lastUse.set(key, purpose);
    return end;
  }

  /** Whether the id has since gone to a request of another kind, whose answer a replay could then bring. */
  wasReused(session: string, id: Json, purpose: string): boolean {
    return (this.#lastUse.get(keyOf(session, id)) ?? purpose) !== purpose;
  }

  answered(session: string, id: Json): void {
    const key = keyOf(session, id);
    this.#open.delete(key);
    this.#abandoned.delete(key);
  }
}

function sizeOf(value: string, key: string): number {
  return key.length + value.length + 100;
}

function keyOf(session: string, id: Json): string {
  return `${session}\n${idKey(id)}`;
}
