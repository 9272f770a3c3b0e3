import type { Duplex } from 'node:stream';
import { type Limits, metadataUrl, type Report, type Settings } from '../config/settings.ts';
import type { Checked } from '../core/answer/checked.ts';
import type { Answer } from '../core/answer/judge.ts';
import type { Permit } from '../core/permit.ts';
import type { Ledger } from '../store/ledger/ledger.ts';
import { openLedger } from '../store/ledger/open-ledger.ts';
import { Batch } from './batch.ts';
import { BufferBudget } from './budget.ts';
import { Denier, type Recorded } from './denial/denier.ts';
import { Floor } from './denial/floor.ts';
import { HttpTransport } from './transport/http.ts';

/** Carries a permit's request to the upstream. */
export interface Transport {
  send(permit: Permit): Sending;
}

/** One request on its way there and back. */
export interface Sending {
  /** It may have reached the upstream. */
  readonly wasSent: boolean;
  /** Once the answer has begun. */
  readonly status: number | undefined;
  /** The connection, once the upstream has accepted a WebSocket. */
  readonly socket?: Duplex | undefined;
  answer(): Promise<Answer>;
  /** Drops the rest of the answer. Whoever reads next has `reason` thrown. */
  abort(reason: unknown): void;
  /** Starts the time limit anew: a stream that makes progress is not late. */
  extend(): void;
  /** Lifts the time limit, for a stream that may stay idle. */
  neverTimeOut(): void;
}

export interface Observer {
  recorded(record: Recorded, ruleName: string | undefined): void;
  inspected(body: Checked, ruleName: string | undefined): void;
}

/** What every exchange shares, whoever the caller is and whichever front end it came through. */
export interface Parts {
  readonly limits: Limits;
  readonly transport: Transport;
  readonly denier: Denier;
  readonly batch: Batch;
  readonly budget: BufferBudget;
  readonly observer: Observer;
}

export interface Shared extends Parts {
  readonly ledger: Pick<Ledger, 'problem'>;
  /** Syncs the ledger, and drops the upstream's connections. */
  close(): Promise<void>;
}

export const UNOBSERVED: Observer = { recorded() {}, inspected() {} };

/** The parts of a command whose denials are real ones. */
export async function openShared(settings: Settings, report: Report, observer = UNOBSERVED): Promise<Shared> {
  const transport = new HttpTransport(settings);
  const ledger = await openLedger(settings, report);
  const floor = await Floor.start();
  const challenge = `Bearer resource_metadata="${metadataUrl(settings).href}"`;
  return {
    limits: settings.limits,
    transport,
    ledger,
    observer,
    denier: new Denier({ ledger, floor, challenge, report, observer }),
    batch: new Batch(),
    budget: new BufferBudget(settings.limits.bufferedBytes),
    async close() {
      await Promise.all([ledger.close(), transport.close(), floor.close()]);
    },
  };
}
