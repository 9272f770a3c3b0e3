import type { Cause, Denial } from '../../core/denial.ts';
import type { Json } from '../../core/json.ts';
import type { Ledger, LedgerEntry } from '../../store/ledger/ledger.ts';
import { newRef } from '../../store/ledger/ref.ts';
import { UpstreamFailure } from '../transport/failure.ts';
import { answerError, answerFailure, deniedEnvelope, type Form, refBody } from './answer.ts';
import type { Floor } from './floor.ts';

/** What a denial needs to know of its request. */
export interface Denied extends Form, Pick<LedgerEntry, 'tool' | 'caller' | 'traceId'> {
  /** When the request's last byte was read, on the `hrtime` clock. */
  readonly readAt: bigint;
  readonly floorMs: number;
  readonly framing: 'jsonrpc' | 'http';
  /** Set here, for the access log and the metrics. */
  recorded: Recorded[];
}

export interface Recorded {
  readonly ref: string;
  readonly cause: Cause;
  readonly shadow: boolean;
  /** It was ready only after its floor had passed, so its timing says something of its cause. */
  readonly overran: boolean;
}

/** The one way out for every denial: ledger, pad, answer. */
export class Denier {
  readonly #ledger: Ledger;
  readonly #floor: Floor;
  readonly #challenge: string;

  constructor(ledger: Ledger, floor: Floor, metadataUrl: string) {
    this.#ledger = ledger;
    this.#floor = floor;
    this.#challenge = `Bearer resource_metadata="${metadataUrl}"`;
  }

  async deny(request: Denied, denial: Denial): Promise<void> {
    const ref = await this.#record(request, denial, false);
    const deadline = request.readAt + BigInt(Math.ceil(request.floorMs * 1e6));
    request.recorded.push({ ref, cause: denial.cause, shadow: false, overran: process.hrtime.bigint() > deadline });
    await this.#floor.until(deadline);
    this.#answer(request, denial, ref);
  }

  /** Records a violation whose answer is released all the same. */
  async shadow(request: Denied, violation: Denial): Promise<void> {
    const ref = await this.#record(request, violation, true);
    request.recorded.push({ ref, cause: violation.cause, shadow: true, overran: false });
  }

  async #record({ tool, caller, traceId }: Denied, { cause, detail }: Denial, shadow: boolean): Promise<string> {
    const ref = newRef();
    await this.#ledger.append({ ref, cause, detail, tool, caller, shadow, traceId });
    return ref;
  }

  #answer(request: Denied, denial: Denial, ref: string): void {
    const body = refBody('access-denied', ref);
    const inEnvelope = (id: Json) => deniedEnvelope(id, body);
    if (denial instanceof UpstreamFailure) {
      answerFailure(request, denial.status, denial.headers, ref);
    } else if (denial.cause === 'token-missing' || denial.cause === 'token-invalid') {
      answerError(request, 401, { 'www-authenticate': this.#challenge }, body, inEnvelope);
    } else if (denial.cause === 'bad-session') {
      answerError(request, 404, {}, body, inEnvelope);
    } else if (request.pendingId && request.framing === 'jsonrpc') {
      answerError(request, 200, {}, inEnvelope(request.pendingId), inEnvelope);
    } else {
      answerError(request, 403, {}, body, inEnvelope);
    }
  }
}
