import { parse, type Token } from 'path-to-regexp';
import { atOnce, STEP_ITEMS, type Work } from '../work.ts';
import { withoutNeedlessEscapes } from './escapes.ts';
import { readingsOf } from './path-safety.ts';
import type { Route } from './route.ts';
import type { UriTemplate } from './uri-template.ts';

class Branch {
  /** The places in the policy of the patterns that lead here. */
  readonly places: number[] = [];
  /** By the next segment. One that holds a variable goes by its head: the text before the variable, often none. */
  readonly next = new Map<string, Branch>();
  readonly headLengths = new Set<number>();
}

/**
 * Routes or URI templates, by the segments that they start with. It only spares their matchers work: it may give a
 * pattern that does not match, and must give every one that does, exactly or loosely, under any reading.
 */
export class PathTree<Entry> {
  readonly #root = new Branch();
  #filled = 0;

  constructor(
    private readonly entries: readonly Entry[],
    private readonly patternOf: (entry: Entry) => Route | UriTemplate,
  ) {}

  /** Builds the tree ahead of its first use. */
  *fill(): Work<void> {
    for (let entry = this.entries[this.#filled]; entry; entry = this.entries[this.#filled]) {
      for (const template of templatesOf(this.patternOf(entry))) this.#add(template, this.#filled);
      if (++this.#filled % STEP_ITEMS === 0) yield;
    }
  }

  /** The entries that a safe path or URI might match, in the policy's order. */
  candidates(text: string): Entry[] {
    if (this.#filled < this.entries.length) atOnce(this.fill());
    const places = new Set<number>();
    const collect = (branch: Branch | undefined, segments: readonly string[], depth: number) => {
      if (!branch) return;
      for (const place of branch.places) places.add(place);
      const segment = segments[depth];
      if (segment === undefined) return;
      const heads = [...branch.headLengths].map((length) => segment.slice(0, length));
      for (const key of new Set([segment, ...heads])) collect(branch.next.get(key), segments, depth + 1);
    };
    for (const reading of readingsOf(text)) collect(this.#root, segmentsOf(reading), 0);
    return [...places].sort((a, b) => a - b).map((place) => this.entries[place] as Entry);
  }

  #add(template: string, place: number): void {
    let branch = this.#root;
    for (const segment of segmentsOf(template.replace('{?', '?'))) {
      // After a variable that spans segments, no segment has a known depth.
      if (/\{\+|\*\}/.test(segment)) break;
      // A head also ends at an escape, which the variable may complete.
      const key = segment.includes('{') ? segment.replace(/[%{].*/s, '') : segment;
      if (key !== segment) branch.headLengths.add(key.length);
      const next = branch.next.get(key) ?? new Branch();
      branch.next.set(key, next);
      branch = next;
    }
    branch.places.push(place);
  }
}

/** Those before any query that are not empty. Upper case is what a loose match's `i` flag compares. */
function segmentsOf(text: string): string[] {
  const [path = ''] = withoutNeedlessEscapes(text).split('?', 1);
  return path.toUpperCase().split('/').filter(Boolean);
}

/** Every reading of a pattern, written as a URI template. */
function templatesOf(pattern: Route | UriTemplate): string[] {
  if (!('path' in pattern)) return readingsOf(pattern.text);
  return readingsOf(pattern.path).flatMap((reading) => {
    try {
      return expand(parse(reading).tokens);
    } catch {
      // This reading has cut an optional part in two, so it has no matcher either.
      return [];
    }
  });
}

/** With and without each optional part. */
function expand([token, ...rest]: readonly Token[]): string[] {
  if (!token) return [''];
  const before = (heads: string[]) => expand(rest).flatMap((tail) => heads.map((head) => head + tail));
  if (token.type === 'group') return before(['', ...expand(token.tokens)]);
  return before([token.type === 'text' ? token.value : token.type === 'param' ? '{one}' : '{+many}']);
}
