import type { Snapshot } from './snapshots.ts';

/** A reason why a service should get no traffic just now. */
export interface Problem {
  readonly part: 'store' | 'ledger' | 'keys' | 'workers' | 'draining';
  readonly message: string;
}

export const DRAINING: Problem = { part: 'draining', message: 'the gateway is shutting down' };

/** A problem as `/readyz`, `check` and the log print it. */
export function problemText({ part, message }: Problem): string {
  return `${part}: ${message}`;
}

/** What `serve` runs: one gateway, or a primary with its workers. */
export interface Service {
  /** Starts taking requests, and gives the URL. */
  listen(): Promise<string>;
  reload(): void;
  /** Catches up with the store first. Empty when the service is ready. */
  problems(): Promise<Problem[]>;
  /** One snapshot for each process. */
  metrics(): Promise<Snapshot[]>;
  /** Fails readiness, lets calls finish within the grace period, and closes everything. */
  close(): Promise<void>;
}
