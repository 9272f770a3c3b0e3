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
  #key: string | undefined;
  /** The member being read at each depth, if it is noted. */
  readonly #reading: (OpenMember | undefined)[] = [];

  /** Only members with these keys are noted, so the outline stays small whatever the message holds. */
  constructor(private readonly keys: Pick<ReadonlySet<string>, 'has'> = new Set()) {}

  get wanted(): boolean {
    return this.#members !== undefined;
  }

  /** Names the next value; undefined for a key too long to read. */
  key(key: string | undefined): void {
    this.#key = key;
  }

  start(depth: number, start: number, isObject: boolean): void {
    if (depth === 0) {
      this.#members = ++this.documents === 1 && isObject ? [] : undefined;
      return;
    }
    const key = this.#key;
    const siblings = depth === 1 ? this.#members : this.#reading[1]?.members;
    this.#reading[depth] = undefined;
    if (key === undefined || !siblings || !this.keys.has(key)) return;
    const member: OpenMember = { key, start, end: start };
    if (depth === 1 && isObject) member.members = [];
    // The first and the last are enough to tell that a key is repeated.
    const last = siblings.findLastIndex((other) => other.key === key);
    if (last !== siblings.findIndex((other) => other.key === key)) siblings.splice(last, 1);
    siblings.push(member);
    this.#reading[depth] = member;
  }

  end(depth: number, end: number): void {
    const member = this.#reading[depth];
    if (member) member.end = end;
  }

  members(): readonly Member[] | undefined {
    return this.#members;
  }
}
