/** One member of a JSON object, located but not parsed. */
export interface Member {
  /** The member's name, unescaped. */
  readonly key: string;
  /** The byte offset at which its value starts, within the whole document. */
  readonly start: number;
  /** The byte offset just past its value. */
  readonly end: number;
  /** For a top-level member whose value is an object: that object's members. */
  readonly members?: readonly Member[];
}

/** The most members, of both levels together, that an outline holds. */
export const MAX_MEMBERS = 4096;

interface OpenMember extends Member {
  end: number;
  members?: OpenMember[];
}

/** Collects the members of a message's first two levels as the scanner passes them. Depth 0 is a document. */
export class Outline {
  /** How many documents have begun. */
  documents = 0;

  /** Undefined once it is known that there is no outline to give. */
  #members: OpenMember[] | undefined;
  #count = 0;
  #key = '';

  get wanted(): boolean {
    return this.#members !== undefined;
  }

  /** Names the next value; undefined for a key too long to read. */
  key(key: string | undefined): void {
    if (key === undefined || ++this.#count > MAX_MEMBERS) this.#members = undefined;
    else this.#key = key;
  }

  start(depth: number, start: number, isObject: boolean): void {
    if (depth === 0) {
      this.#members = ++this.documents === 1 && isObject ? [] : undefined;
      return;
    }
    const member: OpenMember = { key: this.#key, start, end: start };
    if (depth === 1 && isObject) member.members = [];
    this.#siblings(depth)?.push(member);
  }

  end(depth: number, end: number): void {
    const member = depth > 0 ? this.#siblings(depth)?.at(-1) : undefined;
    if (member) member.end = end;
  }

  members(): readonly Member[] | undefined {
    return this.#members;
  }

  #siblings(depth: number): OpenMember[] | undefined {
    return depth === 1 ? this.#members : this.#members?.at(-1)?.members;
  }
}
