import { setTimeout as sleep } from 'node:timers/promises';
import type { Logs } from './logs.ts';
import type { Snapshot } from './snapshots.ts';

/** The parts that can be at fault while calls are still served. */
export const DEGRADABLE = ['store', 'ledger', 'keys', 'policy', 'retention'] as const;

/** Something that is wrong with a service just now. */
export interface Problem {
  readonly part: (typeof DEGRADABLE)[number] | 'workers' | 'draining';
  readonly message: string;
  /** The service should get traffic in spite of it. */
  readonly degraded: boolean;
}

export const DRAINING: Problem = { part: 'draining', message: 'the gateway is shutting down', degraded: false };

/** A problem as `/readyz`, `check` and the log print it. */
export function problemText({ part, message }: Problem): string {
  return `${part}: ${message}`;
}

/** What `serve` runs: one gateway, or a primary with its workers. */
export interface Service {
  /** Starts taking requests, and gives the URL. */
  listen(): Promise<string>;
  reload(): void;
  /** Catches up with the store first. Empty when all is well. */
  problems(): Promise<Problem[]>;
  /** One snapshot for each process. */
  metrics(): Promise<Snapshot[]>;
  /** Fails readiness, lets calls finish within the grace period, and closes everything. */
  close(): Promise<void>;
}

/** The end of the grace period is kept for closing: this long, or a quarter of a short one. */
const CLOSING_MS = 1000;

/** When each step of a shutdown is given up, counted from the signal. */
export function deadlines(graceMs: number): Record<'calls' | 'cuts' | 'ledger' | 'logs', number> {
  const before = (share: number) => graceMs - share * Math.min(CLOSING_MS, graceMs / 4);
  return { calls: before(1), cuts: before(0.75), ledger: before(0.3), logs: before(0.1) };
}

/** Closes a service and then the logs, and ends the process within the grace period whatever they do. */
export async function shutDown(service: Pick<Service, 'close'>, logs: Logs, graceMs: number): Promise<never> {
  const by = deadlines(graceMs);
  const logsAreLate = sleep(by.logs);
  await Promise.race([service.close(), sleep(by.ledger)]);
  await Promise.race([logs.close(), logsAreLate]);
  process.exit(0);
}
