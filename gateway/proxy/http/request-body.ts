import type { IncomingMessage } from 'node:http';
import { Rejection } from '../../core/denial.ts';
import type { Lease } from '../budget.ts';
import { STOPPED } from '../lifetime.ts';

/** How much is held for a caller whose token has not been seen yet. */
const UNVOUCHED_BYTES = 64 * 1024;
/** Chunks are joined this many at a time: one of a single byte costs a hundred times that to keep. */
const JOIN_CHUNKS = 64;

/** Reads a request's body in two steps, before and after its token, and notes when the last byte came. */
export class RequestBody {
  /** On the `hrtime` clock. */
  readAt = process.hrtime.bigint();
  readonly #chunks: Buffer[] = [];
  #joined = 0;
  #bytes = 0;
  #ended: boolean;

  constructor(
    private readonly request: IncomingMessage,
    private readonly limit: number,
  ) {
    this.#ended = !hasBody(request);
  }

  /** Reads all of a small body. No other work comes before it, so none delays the start of a denial's floor. */
  async begin(): Promise<void> {
    if (Number(this.request.headers['content-length']) > this.limit) throw this.#tooLarge();
    if (this.#ended) return;
    await this.#read((chunk) => {
      this.#keep(chunk);
      return this.#bytes <= UNVOUCHED_BYTES;
    });
  }

  /** The whole body, held under the caller's share of the buffer budget. */
  async whole(share: () => Promise<Lease>): Promise<Buffer> {
    if (!this.#ended) {
      const lease = await share();
      lease.hold(this.#bytes);
      await this.#read((chunk) => {
        lease.hold(this.#bytes);
        this.#keep(chunk);
        return true;
      });
    }
    return Buffer.concat(this.#chunks.splice(0));
  }

  /** Reads on and keeps nothing, so that a denial's floor counts from the last byte. */
  async discard(): Promise<void> {
    if (!this.#ended) await this.#read(() => true);
  }

  #keep(chunk: Buffer): void {
    if (this.#chunks.push(chunk) < this.#joined + JOIN_CHUNKS) return;
    this.#joined = this.#chunks.push(Buffer.concat(this.#chunks.splice(this.#joined)));
  }

  /** Reads until the body ends or `take` wants no more. */
  #read(take: (chunk: Buffer) => boolean): Promise<void> {
    const request = this.request;
    return new Promise((resolve, reject) => {
      const finish = (settle: () => void) => {
        request.off('data', onData).off('end', onEnd).off('close', onClose);
        settle();
      };
      const onData = (chunk: Buffer) => {
        try {
          this.#bytes += chunk.length;
          if (this.#bytes > this.limit) throw this.#tooLarge();
          if (take(chunk)) return;
          request.pause();
          finish(resolve);
        } catch (refusal) {
          // The rest flows away unread. Closing now could cost the caller the answer.
          finish(() => reject(refusal));
        }
      };
      const onEnd = () => {
        this.#ended = true;
        this.readAt = process.hrtime.bigint();
        finish(resolve);
      };
      const onClose = () => finish(() => reject(STOPPED));
      if (request.readableEnded) return onEnd();
      if (request.destroyed) return onClose();
      request.on('data', onData).on('end', onEnd).on('close', onClose).resume();
    });
  }

  #tooLarge(): Rejection {
    return new Rejection(413, `The body is larger than ${this.limit} bytes.`);
  }
}

export function hasBody({ headers }: IncomingMessage): boolean {
  return headers['transfer-encoding'] !== undefined || Number(headers['content-length']) > 0;
}
