import { branchesOver, CAPABILITIES, type Capability, EVERYTHING, type Grant, isName } from './names.ts';

const RANK: Readonly<Record<Capability, number>> = { read: 0, write: 1, admin: 2 };
const NOT_HELD = -1;

/** What one request may reach: names, each at a capability. Immutable. */
export class Slice {
  readonly #ranks = new Map<string, number>();
  readonly #listed: (readonly string[] | undefined)[] = [];
  readonly #everything: number;
  #longestBranch = 0;

  constructor(grants: Iterable<Grant>) {
    for (const { name, capability } of grants) {
      this.#ranks.set(name, Math.max(RANK[capability], this.#ranks.get(name) ?? NOT_HELD));
      if (name.endsWith('/')) this.#longestBranch = Math.max(this.#longestBranch, name.length);
    }
    this.#everything = this.#ranks.get(EVERYTHING) ?? NOT_HELD;
  }

  /** How many entries it holds. */
  get size(): number {
    return this.#ranks.size;
  }

  /** Whether `name` is held at `needs` or higher. The cost does not grow with the size of the slice. */
  covers(name: string, needs: Capability): boolean {
    const rank = RANK[needs];
    return this.#everything >= rank || (this.#ranks.get(name) ?? NOT_HELD) >= rank || this.#inherited(name) >= rank;
  }

  coversEverything(needs: Capability): boolean {
    return this.#everything >= RANK[needs];
  }

  /** The names held at `needs` or higher, sorted, without those that a listed branch or `*` covers. */
  names(needs: Capability): readonly string[] {
    const rank = RANK[needs];
    this.#listed[rank] ??= this.coversEverything(needs)
      ? [EVERYTHING]
      : [...this.#ranks]
          .filter(([name, held]) => held >= rank && this.#inherited(name) < rank)
          .map(([name]) => name)
          .sort();
    return this.#listed[rank];
  }

  /** Whether it holds all that `other` does, at no lower a capability. */
  includes(other: Slice): boolean {
    return (
      other === this || CAPABILITIES.every((needs) => other.names(needs).every((name) => this.covers(name, needs)))
    );
  }

  /** Of two overlapping names keeps the narrower, at the lower capability. */
  intersect(other: Slice): Slice {
    return new Slice([...this.#within(other), ...other.#within(this)]);
  }

  *#within(other: Slice): Iterable<Grant> {
    for (const [name, held] of this.#ranks) {
      const capability = CAPABILITIES.findLast((needs) => RANK[needs] <= held && other.covers(name, needs));
      if (capability) yield { name, capability };
    }
  }

  /** The highest rank among the branches strictly above `name`. */
  #inherited(name: string): number {
    let rank = NOT_HELD;
    for (const branch of branchesOver(name.slice(0, Math.min(this.#longestBranch, name.length - 1)))) {
      rank = Math.max(rank, this.#ranks.get(branch) ?? NOT_HELD);
    }
    return rank !== NOT_HELD && isName(name) ? rank : NOT_HELD;
  }
}
