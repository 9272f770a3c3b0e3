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
