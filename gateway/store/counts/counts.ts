import { RateLimiterCluster, RateLimiterClusterMaster, RateLimiterMemory } from 'rate-limiter-flexible';

/** What has been counted under one key, in a window that began with its first count. */
export interface Count {
  readonly consumedPoints: number;
  readonly msBeforeNext: number;
}

/** The part of a `rate-limiter-flexible` limiter that counts. Whoever asks compares the count with a limit. */
export interface Counts {
  penalty(key: string, points: number, window: { customDuration: number }): Promise<Count>;
  get(key: string): Promise<Count | null>;
}

export interface OpenCounts extends Counts {
  /** Other processes count in it too. */
  readonly isShared: boolean;
  close?(): Promise<void>;
}

export const NO_LIMIT = { points: Number.MAX_SAFE_INTEGER, duration: 1 };

export function memoryCounts(): OpenCounts {
  return Object.assign(new RateLimiterMemory({ ...NO_LIMIT, keyPrefix: '' }), { isShared: false });
}

/** A worker's. They are kept by the primary, which must have called {@link keepWorkersCounts}. */
export function workerCounts(): Counts {
  return new RateLimiterCluster({ ...NO_LIMIT, keyPrefix: 'rate', timeoutMs: 1000 });
}

export function keepWorkersCounts(): void {
  new RateLimiterClusterMaster();
}

/** How long shared counts are left alone after a failure, so that calls do not each wait for one. */
const RETRY_MS = 5000;

/** Counts in `shared`, and in `nearer` while that fails. It never rejects. */
export function insured(
  shared: Counts & Pick<OpenCounts, 'close'>,
  nearer: Counts,
  onFailure: (error: Error) => void,
): OpenCounts {
  let retryAt = 0;
  async function either<T>(ask: (counts: Counts) => Promise<T>): Promise<T> {
    try {
      if (performance.now() >= retryAt) return await ask(shared);
    } catch (error) {
      if (performance.now() >= retryAt) onFailure(error as Error);
      retryAt = performance.now() + RETRY_MS;
    }
    return ask(nearer);
  }
  return {
    isShared: true,
    penalty: (key, points, window) => either((counts) => counts.penalty(key, points, window)),
    get: (key) => either((counts) => counts.get(key)),
    close: async () => shared.close?.(),
  };
}
