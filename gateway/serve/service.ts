import type { Observed } from './admin-server.ts';

export const DRAINING = 'draining: the gateway is shutting down';

/** What `serve` runs: one gateway, or a primary with its workers. */
export interface Service extends Observed {
  /** Starts taking requests, and gives the URL. */
  listen(): Promise<string>;
  reload(): void;
  /** Fails readiness, lets calls finish within the grace period, and closes everything. */
  close(): Promise<void>;
}
