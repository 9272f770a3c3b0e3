import { z } from 'zod';
import { type Problem, problemsError } from '../../config/problems.ts';
import type { IssuerSettings } from '../../config/settings.ts';
import { openYamlList } from '../../config/yaml-list.ts';
import { FieldError, requireFuture, toChange } from './enrolment.ts';
import type { Holdings } from './holdings.ts';
import { isInForce } from './read-rows.ts';
import { type Change, grantsTheSame, holderKey, isDuration, KINDS, revocation } from './row.ts';

const entriesSchema = z.array(
  z.strictObject({
    kind: z.enum(KINDS).default('binding'),
    subject: z.string(),
    issuer: z.string().optional(),
    tenant: z.string().optional(),
    streams: z.array(z.string()),
    expires: z.string().optional(),
    redirect_uri: z.string().optional(),
  }),
);

/** One row to append, and what it does to its holder. */
export interface Step {
  readonly effect: 'add' | 'change' | 'revoke';
  readonly change: Change;
}

/** A file that says which bindings and role grants should be in force. */
export class WantedGrants {
  readonly #lineOf: (path: readonly PropertyKey[]) => number;
  readonly #entries = new Map<string, { readonly index: number; readonly change: Change }>();

  /** Reads the file, or throws an `InputError` that lists its problems by line. */
  constructor(
    private readonly file: string,
    issuers: readonly IssuerSettings[],
    now: number,
  ) {
    const { data, lineOf } = openYamlList(file, entriesSchema);
    this.#lineOf = lineOf;
    this.#checkEach(data.entries(), (index, entry) => {
      if (isDuration(entry.expires ?? '')) {
        throw new FieldError('expires', 'a duration would start anew each time the file is applied. Give a date');
      }
      const change = toChange(entry, issuers, now);
      const earlier = this.#entries.get(holderKey(change));
      if (earlier) throw new FieldError('subject', `it is also on line ${lineOf([earlier.index])}. Keep one entry`);
      this.#entries.set(holderKey(change), { index, change });
    });
  }

  /** What the file asks for, whether or not the store has it. */
  get changes(): Change[] {
    return Array.from(this.#entries.values(), ({ change }) => change);
  }

  /** What makes a store match the file. With `prune`, that revokes whatever the file leaves out. */
  plan(held: Holdings, now: number, prune: boolean): Step[] {
    const steps: Step[] = [];
    const entries = [...this.#entries.values()].map(({ index, change }) => [index, change] as const);
    this.#checkEach(entries, (_, change) => {
      const row = held.latest(change);
      // An entry that has run out since it was applied still matches, so it does not hold up the rest of the file.
      if (row && grantsTheSame(row, change)) return;
      requireFuture(change, now);
      steps.push({ effect: row && isInForce(row, now) ? 'change' : 'add', change });
    });
    for (const [key, row] of prune ? held.byKey : []) {
      if (!this.#entries.has(key) && isInForce(row, now)) steps.push({ effect: 'revoke', change: revocation(row) });
    }
    return steps;
  }

  #checkEach<T>(entries: Iterable<readonly [number, T]>, check: (index: number, entry: T) => void): void {
    const problems: Problem[] = [];
    for (const [index, entry] of entries) {
      try {
        check(index, entry);
      } catch (error) {
        if (!(error instanceof FieldError)) throw error;
        const path = [index, error.field];
        problems.push({ line: this.#lineOf(path), path, message: error.message });
      }
    }
    if (problems.length > 0) throw problemsError(this.file, problems);
  }
}
