/** Runs `use` on something that is open, and closes it however that ends. */
export async function closing<R extends { close(): Promise<void> }, T>(open: R, use: (open: R) => Promise<T>) {
  try {
    return await use(open);
  } finally {
    await open.close();
  }
}

/** Whether `work` is done in time. It rejects if `work` does so first. */
export function doneWithin(work: Promise<void>, ms: number): Promise<boolean> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(resolve, ms, false);
    work.then(() => resolve(true), reject).finally(() => clearTimeout(timer));
  });
}

/**
 * Lets concurrent callers share runs of `work`, one at a time. A caller never joins a run that has already begun,
 * since that one may have looked before the caller's row was written.
 */
export function sharedRun<T>(work: () => Promise<T>): () => Promise<T> {
  let latest: Promise<unknown> = Promise.resolve();
  let waiting: Promise<T> | undefined;
  const begin = () => {
    waiting = undefined;
    return work();
  };
  return () => {
    waiting ??= latest.then(begin, begin);
    latest = waiting;
    return waiting;
  };
}
