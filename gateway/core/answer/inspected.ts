import { Denial } from '../denial.ts';
import { Json } from '../json.ts';
import type { Member } from '../scanner/outline.ts';
import type { Inspection } from './inspection.ts';
import { JsonCheck } from './json-check.ts';

export type Chunks = AsyncIterable<Buffer> | Iterable<Buffer>;

/** A member, and the value to put in its place. */
export type Change = readonly [Member, Json];

/** Bytes that may leave. The static methods below are the only ways to get them. */
export class Inspected {
  readonly chunks: readonly Buffer[];
  readonly length: number;
  /** The first violation, when the tool is in `shadow` and the bytes leave in spite of it. */
  readonly shadowed: Denial | undefined;
  readonly #check: JsonCheck | undefined;
  #outline: readonly Member[] | undefined;

  private constructor(chunks: readonly Buffer[], check?: JsonCheck, shadowed?: Denial) {
    this.chunks = chunks;
    this.length = chunks.reduce((sum, chunk) => sum + chunk.length, 0);
    this.#check = check;
    this.shadowed = shadowed;
  }

  /** The boundary check. It walks the JSON as it arrives, and throws the denial for the first thing wrong. */
  static async json(source: Chunks, { slice, maxDepth, walks }: Inspection, lines = false): Promise<Inspected> {
    let shadowed: Denial | undefined;
    const noteFirst = (violation: Denial) => {
      shadowed ??= violation;
    };
    const covers = (name: string) => slice.covers(name, 'read');
    const checks = walks.map(
      ({ rules, shadow }) =>
        new JsonCheck({ rules, maxDepth, lines, covers, onViolation: shadow ? noteFirst : undefined }),
    );
    const chunks: Buffer[] = [];
    for await (const chunk of source) {
      chunks.push(chunk);
      for (const check of checks) refuseOn(await check.write(chunk));
    }
    for (const check of checks) refuseOn(await check.end());
    return new Inspected(chunks, checks[0], shadowed);
  }

  /** Bytes that are not walked: none at all, or those of an opaque tool or for a caller who holds every row. */
  static opaque(chunks: readonly Buffer[], { opaque }: Pick<Inspection, 'opaque'>): Inspected {
    if (opaque || chunks.every((chunk) => chunk.length === 0)) return new Inspected(chunks);
    throw new Denial('response-opaque', { reason: 'the body is not JSON' });
  }

  /** An opaque tool's event. It need not be JSON, but is checked as far as it is, like a string inside JSON. */
  static async text(chunks: readonly Buffer[], inspection: Inspection): Promise<Inspected> {
    const { shadowed } = await Inspected.json(
      [Buffer.from(JSON.stringify(Buffer.concat(chunks).toString()))],
      inspection,
    );
    return new Inspected(chunks, undefined, shadowed);
  }

  /** Text that the gateway wrote. */
  static own(text: string): Inspected {
    return new Inspected([Buffer.from(text)]);
  }

  /** Whether these very bytes were walked as JSON. */
  get isJson(): boolean {
    return this.#check !== undefined;
  }

  /** The members of the document, if it is one JSON object. */
  get outline(): readonly Member[] | undefined {
    this.#outline ??= this.#check?.outline();
    return this.#outline;
  }

  /** Finds a member of the document, or a member of one, without reading the rest. */
  locate(key: string, innerKey?: string): Member | undefined {
    const member = only(this.outline, key);
    return innerKey === undefined ? member : only(member?.members, innerKey);
  }

  member(key: string, innerKey?: string): Json | undefined {
    const member = this.locate(key, innerKey);
    return member && this.read(member);
  }

  read({ start, end }: Member): Json {
    const first = this.chunks[0];
    const isInFirst = first && end <= first.length;
    return Json.ofChecked(
      isInFirst ? first.toString('utf8', start, end) : Buffer.concat(this.#between(start, end)).toString(),
    );
  }

  /** A copy with some members' values replaced, and every other byte as it was. For protocol fields only. */
  replacing(changes: readonly Change[]): Inspected {
    if (changes.length === 0) return this;
    const chunks: Buffer[] = [];
    let copied = 0;
    for (const [{ start, end }, value] of changes.toSorted(([a], [b]) => a.start - b.start)) {
      chunks.push(...this.#between(copied, start), Buffer.from(value.raw));
      copied = end;
    }
    return new Inspected(chunks.concat(this.#between(copied, this.length)), undefined, this.shadowed);
  }

  #between(start: number, end: number): Buffer[] {
    const parts: Buffer[] = [];
    let offset = 0;
    for (const chunk of this.chunks) {
      if (offset < end && offset + chunk.length > start)
        parts.push(chunk.subarray(Math.max(0, start - offset), end - offset));
      offset += chunk.length;
    }
    return parts;
  }
}

/** Clients differ on which of two members of one name they read, so the gateway cannot go by either. */
function only(members: readonly Member[] | undefined, key: string): Member | undefined {
  let found: Member | undefined;
  for (const member of members ?? []) {
    if (member.key !== key) continue;
    if (found) throw new Denial('response-unreadable', { reason: `the key "${key}" is repeated` });
    found = member;
  }
  return found;
}

function refuseOn(denial: Denial | undefined): void {
  if (denial) throw denial;
}
