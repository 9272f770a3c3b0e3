import type { Slice } from '../access/slice.ts';
import { Denial } from '../denial.ts';
import { foldCase } from '../fold-case.ts';
import type { Json } from '../json.ts';
import type { Rulebook } from '../policy/rulebook.ts';
import type { Use } from '../policy/watchlists.ts';
import { fill, variablesOf } from '../request/required-names.ts';
import type { WalkRules } from '../walker/options.ts';
import { walkText } from '../walker/walker.ts';

/** Judges the values that a server suggests for a tool's arguments and results: in a schema, or as completions. */
export class Suggestions {
  readonly #maxDepth: number;
  readonly #rules: WalkRules;
  readonly #templates: readonly string[];

  constructor(
    { watchlists, maxDepth }: Rulebook,
    private readonly slice: Slice,
    use: Use | undefined,
  ) {
    this.#maxDepth = maxDepth;
    const sides = [watchlists.for(use, 'arguments'), watchlists.for(use, 'body')];
    const both = (pick: (rules: WalkRules) => ReadonlySet<string>) =>
      new Set(sides.flatMap((side) => [...pick(side)].map(foldCase)));
    const likes = new Map(
      sides.toReversed().flatMap((side) => Array.from(side.likes ?? [], ([key, all]) => [foldCase(key), all] as const)),
    );
    this.#rules = { keys: both(({ keys }) => keys), nameKeys: both(({ nameKeys }) => nameKeys), ignore: [], likes };
    this.#templates = use?.rule.require ?? [];
  }

  /** Whether the values under this key are streams, or parts of their names. */
  watches(key: string): boolean {
    return this.#rules.keys.has(foldCase(key)) || this.watchesNames(key) || this.#templatesWith(key).length > 0;
  }

  watchesNames(key: string): boolean {
    return this.#rules.nameKeys.has(foldCase(key));
  }

  holds(name: string): boolean {
    return this.slice.covers(name, 'read');
  }

  /** Whether a value under `key` names nothing outside the slice. */
  mayShow(key: string, value: Json): boolean {
    const denial = walkText(`{${JSON.stringify(key)}:${value.raw}}`, {
      rules: this.#rules,
      maxDepth: this.#maxDepth,
      side: 'arguments',
      covers: (name) => this.holds(name),
      onName: (slug) => (this.holds(slug) ? undefined : new Denial('boundary-violation')),
    });
    return !denial && this.#isOwnPart(key, value);
  }

  #isOwnPart(key: string, value: Json): boolean {
    if (value.isObject) return [...value.members].every(([name, member]) => this.#isOwnPart(name, member));
    if (value.isArray) return value.items.every((item) => this.#isOwnPart(key, item));
    const part = value.scalar;
    if (!part || this.slice.coversEverything('read')) return true;
    return this.#templatesWith(key).every((template) =>
      variablesOf(template).length === 1
        ? this.holds(fill(template, () => part))
        : this.slice.names('read').some((name) => name.split('/').includes(part)),
    );
  }

  #templatesWith(key: string): string[] {
    return this.#templates.filter((template) => variablesOf(template).includes(key));
  }
}
