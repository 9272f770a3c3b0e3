/** Where a member stands in its roster, or -1. It can be in one at a time. */
export interface Placed {
  place: number;
}

/**
 * A set, in no order, for things that come and go with every request. In V8 a `Set`'s outgrown tables lead to its
 * newer ones, so a dead one keeps every request since alive until a full collection.
 */
export class Roster<T extends Placed> {
  readonly #members: T[] = [];

  get size(): number {
    return this.#members.length;
  }

  /** A copy, so members may leave while it is read. */
  all(): T[] {
    return [...this.#members];
  }

  add(member: T): void {
    if (member.place === -1) member.place = this.#members.push(member) - 1;
  }

  delete(member: T): void {
    if (member.place === -1) return;
    const last = this.#members.pop() as T;
    if (last !== member) this.#members[member.place] = last;
    last.place = member.place;
    member.place = -1;
  }
}
