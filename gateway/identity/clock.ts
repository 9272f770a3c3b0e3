/** The time, as a dependency that a test can replace. */
export interface Clock {
  /** Milliseconds since the epoch. */
  now(): number;
  /** Runs a task once, unless the function returned is called first. Setting the date does not move it. */
  after(ms: number, task: () => unknown): () => void;
}

export const SYSTEM_CLOCK: Clock = {
  now: Date.now,
  after(ms, task) {
    const timer = setTimeout(task, ms).unref();
    return () => clearTimeout(timer);
  },
};
