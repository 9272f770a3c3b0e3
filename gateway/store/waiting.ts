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
