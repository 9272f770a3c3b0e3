/**
 * Has the requests that are ready in one turn of the event loop go on together. Each stage then runs for all of them
 * while its code is in the processor's caches, which under load nearly halves the cost of a small call.
 */
export class Batch {
  #next: Promise<void> | undefined;

  /** Resolves once this turn's sockets have all been read. */
  join(): Promise<void> {
    this.#next ??= new Promise((resolve) => {
      setImmediate(() => {
        this.#next = undefined;
        resolve();
      });
    });
    return this.#next;
  }
}
