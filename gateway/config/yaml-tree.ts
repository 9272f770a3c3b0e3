import {
  type Alias,
  type Document,
  type DocumentOptions,
  isAlias,
  isMap,
  isScalar,
  isSeq,
  LineCounter,
  type Node,
  parseDocument,
  type SchemaOptions,
  type ParseOptions as SyntaxOptions,
  visit,
  type YAMLMap,
} from 'yaml';
import { type Path, type Problem, problemsError } from './problems.ts';
import { syntaxAdvice } from './yaml-syntax.ts';

const MOST_DEPTH = 200;
/** How many characters aliases may stand for: so many, and so many more for each one in the file. */
const FREE_EXPANSION = 500_000;
const EXPANSION_PER_CHARACTER = 20;

/** A map's member: its key's line, and its value, which may be an alias. */
export interface Member {
  readonly line: number;
  readonly value: unknown;
}

export type ParseOptions = SyntaxOptions & DocumentOptions & SchemaOptions & { readonly lineCounter: LineCounter };
/** Gives a file as one document, or as several pieces of one. */
export type Parse = (text: string, options: ParseOptions) => Iterator<Document>;

/** A parsed YAML file, whose aliases and merge keys are followed within a budget, and whose keys stay as typed. */
export class YamlTree {
  root: unknown;
  /** What is wrong, among the things that do not stop the reading. */
  readonly problems: Problem[] = [];
  readonly #lines = new LineCounter();
  readonly #targets = new WeakMap<Alias, Node>();
  readonly #anchors = new Map<string, Node>();
  readonly #pieces: Iterator<Document>;
  readonly #mostExpansion: number;
  #expansion = 0;

  constructor(
    private readonly file: string,
    private readonly text: string,
    parse: Parse = (whole, options) => [parseDocument(whole, options)].values(),
  ) {
    this.#mostExpansion = FREE_EXPANSION + EXPANSION_PER_CHARACTER * text.length;
    this.#pieces = parse(text, {
      lineCounter: this.#lines,
      prettyErrors: false,
      schema: 'core',
      resolveKnownTags: false,
      // The parser compares keys by value, which takes `007` for `7`, and in quadratic time.
      uniqueKeys: false,
    });
    this.advance();
  }

  /** Makes the next piece of the file the `root`, if there is one. */
  advance(): boolean {
    const [file, text, anchors] = [this.file, this.text, this.#anchors];
    const document: Document | undefined = this.#pieces.next().value;
    if (!document) return false;
    const faults = [...document.errors, ...document.warnings.filter(({ code }) => code === 'TAG_RESOLVE_FAILED')];
    // One slip throws the parser off for the rest of the file, so only the first fault is worth reading.
    const [first] = faults.sort((a, b) => a.pos[0] - b.pos[0]);
    if (first) {
      const { line } = this.#lines.linePos(first.pos[0]);
      throw problemsError(file, [{ line, path: [], message: syntaxAdvice(first.code, text.split('\n')[line - 1]) }]);
    }
    this.root = document.contents;
    visit(document, {
      Node: (_key, node, ancestors) => {
        if (!isAlias(node)) {
          if (node.anchor) anchors.set(node.anchor, node);
          return;
        }
        const target = anchors.get(node.source) ?? this.#refuse(node, syntaxAdvice('BAD_ALIAS'));
        if (ancestors.includes(target)) this.#refuse(node, 'this alias stands for a value that holds it: remove it');
        this.#targets.set(node, target);
      },
    });
    return true;
  }

  lineOf(node: unknown): number {
    return this.#lines.linePos((node as Node | null)?.range?.[0] ?? 0).line || 1;
  }

  /** The node itself, or the one that an alias stands for. */
  resolve(node: unknown, path: Path): unknown {
    if (path.length > MOST_DEPTH) this.#refuse(node, `it is nested more than ${MOST_DEPTH} deep: flatten it`);
    if (!isAlias(node)) return node;
    const target = this.#targets.get(node);
    const [start = 0, end = 0] = target?.range ?? [];
    this.#expansion += end - start + 1;
    if (this.#expansion > this.#mostExpansion) {
      this.#refuse(node, `aliases expand to more than ${this.#mostExpansion} characters: write the values out`);
    }
    return target;
  }

  /** A map's members, with those that `<<` brings in. Its own win, and then those of the earlier map. */
  members(map: YAMLMap, path: Path, merges = 0): Map<string, Member> {
    if (merges > MOST_DEPTH) this.#refuse(map, `"<<" is chained more than ${MOST_DEPTH} deep: flatten it`);
    const members = new Map<string, Member>();
    let merged: Member | undefined;
    for (const { key: written, value } of map.items) {
      const line = this.lineOf(written);
      const key = this.resolve(written, path);
      if (!isScalar(key)) {
        this.problems.push({ line, path, message: 'a key must be text: put it in quotes' });
        continue;
      }
      const name = key.source ?? '';
      const isMerge = name === '<<' && key.type === 'PLAIN';
      const earlier = isMerge ? merged : members.get(name);
      if (earlier) {
        this.problems.push({ line, path: [...path, name], message: `duplicate of line ${earlier.line}: keep one` });
      } else if (isMerge) merged = { line, value };
      else members.set(name, { line, value });
    }
    for (const source of merged ? this.#mergeSources(merged, path) : []) {
      for (const [name, member] of this.members(source, path, merges + 1)) {
        if (!members.has(name)) members.set(name, member);
      }
    }
    return members;
  }

  #mergeSources({ line, value }: Member, path: Path): YAMLMap[] {
    const node = this.resolve(value, path);
    const sources = isSeq(node) ? node.items.map((item) => this.resolve(item, path)) : [node];
    if (sources.every(isMap)) return sources;
    this.problems.push({ line, path, message: '"<<" takes a map, or a list of maps' });
    return [];
  }

  #refuse(node: unknown, message: string): never {
    throw problemsError(this.file, [{ line: this.lineOf(node), path: [], message }]);
  }
}
