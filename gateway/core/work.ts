// Work whose size a caller or an upstream picks is done in short steps. When a step runs changes no decision.

/**
 * A computation that yields between its steps. It may yield by how many bytes its memory has grown. On the way of
 * every call, declare one at the top level: a generator function that is made anew each time is slow.
 */
export type Work<T> = Generator<number | undefined, T, undefined>;

/** Called between steps, with what was yielded. It gives a promise if the next step must wait, and may throw. */
export type Pause = (grownBy?: number) => Promise<void> | undefined;

export const NO_PAUSE: Pause = () => undefined;

/** How much text, or how many items, one step takes on. What is no larger never pauses. */
export const STEP_LENGTH = 4096;
export const STEP_ITEMS = 128;

export function atOnce<T>(work: Work<T>): T {
  for (;;) {
    const step = work.next();
    if (step.done) return step.value;
  }
}

export async function paced<T>(work: T | Work<T>, pause: Pause): Promise<T> {
  if (!isWork(work)) return work;
  for (;;) {
    const step = work.next();
    if (step.done) return step.value;
    const turn = pause(step.value);
    if (turn) await turn;
  }
}

export function isWork<T>(value: T | Work<T>): value is Work<T> {
  return typeof (value as Partial<Work<T>> | undefined)?.next === 'function';
}

/** `Array.from`, in steps. Each result holds about `bytesEach`. */
export function* mapped<A, B>(items: Iterable<A>, change: (item: A) => B, bytesEach = 0): Work<B[]> {
  const results: B[] = [];
  for (const item of items) if (results.push(change(item)) % STEP_ITEMS === 0) yield STEP_ITEMS * bytesEach;
  return results;
}
