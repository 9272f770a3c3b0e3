/** What a walk over JSON looks for. One object serves many walks, so what is derived from it can be cached. */
export interface WalkRules {
  /** Keys whose strings and numbers are stream names. */
  readonly keys: ReadonlySet<string>;
  /** Keys whose object's member names are stream names. */
  readonly nameKeys: ReadonlySet<string>;
  /**
   * Places where a key is not watched after all, as steps from the document's root; `*` is any one step. A string
   * of embedded JSON adds no step of its own. What lies below such a key is still walked.
   */
  readonly ignore: readonly (readonly string[])[];
}
