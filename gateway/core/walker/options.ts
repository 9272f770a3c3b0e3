import type { Denial } from '../denial.ts';

/** The longest name that is read, in UTF-16 code units. No header could carry a longer one upstream. */
export const MAX_NAME_LENGTH = 16_384;

/** How often JSON may be embedded in JSON. Each level reads the text once more, so this bounds the time. */
export const MAX_EMBEDDING = 16;

/** The last step of a path at and under which nothing is read. */
export const AND_BELOW = '\0';

/** What a walk over JSON looks for. One object serves many walks, so what is derived from it can be cached. */
export interface WalkRules {
  /** Keys whose strings and numbers are stream names. */
  readonly keys: ReadonlySet<string>;
  /** Keys whose object's member names are stream names. */
  readonly nameKeys: ReadonlySet<string>;
  /**
   * Places where a key is not watched after all, as steps from the document's root; `*` is any one step. A string
   * of embedded JSON adds no step of its own. What lies below such a key is still walked, unless the steps end
   * in {@link AND_BELOW}.
   */
  readonly ignore: readonly (readonly string[])[];
  /** For those of `keys` whose values only hold a name: the patterns, of which a value must fit one. */
  readonly likes?: ReadonlyMap<string, readonly string[]>;
}

/** A walk under it only proves the JSON well formed, and the scanner has no doubts about an object that is. */
export const NOTHING_WATCHED: WalkRules = { keys: new Set(), nameKeys: new Set(), ignore: [] };

/** Under rules that watch nothing there is no reason to look into a string, so only the syntax is checked. */
export function watchesAnything({ keys, nameKeys }: WalkRules): boolean {
  return keys.size > 0 || nameKeys.size > 0;
}

/** Where a name was found. */
export interface Place {
  /** The watched key, as written. */
  readonly key: string;
  /** A JSON Pointer that continues through embedded JSON. */
  readonly path: string;
}

export interface WalkOptions {
  readonly rules: WalkRules;
  /** How many objects and arrays may be open at once, those of embedded JSON included. */
  readonly maxDepth: number;
  /** Whether the text is any number of documents, as JSON Lines is, rather than exactly one. */
  readonly lines?: boolean;
  /** In arguments, keys are compared case-folded and a watched key may not hold an object. */
  readonly side: 'response' | 'arguments';
  /** Judges one name; a denial stops the walk. `where` is good only during the call. */
  onName(name: string, where: () => Place): Denial | undefined;
  /** Picks the name, where a pattern finds several in one value. */
  covers?(name: string): boolean;
  /** Hears of a value that fits no pattern of its key. Without it, that stops the walk. */
  onUnlike?(denial: Denial): Denial | undefined;
}
