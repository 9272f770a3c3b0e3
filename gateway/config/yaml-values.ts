import { isMap, isScalar, isSeq, type Scalar, type YAMLMap } from 'yaml';
import { suggestion } from './input-error.ts';
import type { Path, Problem } from './problems.ts';
import type { Shape } from './shape.ts';
import type { YamlTree } from './yaml-tree.ts';

export type Environment = Readonly<Record<string, string | undefined>>;

const JSON_NUMBER = /^-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?$/;
const REFERENCE = /\$\$\{|\$\{(?:([A-Za-z_]\w*)\})?/g;

/** Turns a YAML tree into plain values of the types that a validator wants, and remembers each one's line. */
export class YamlValues {
  readonly #lines = new Map<unknown, Map<PropertyKey, number>>();
  /** Variables that could not be filled in. */
  readonly unresolved: Problem[] = [];
  readonly value: unknown;

  constructor(
    private readonly tree: YamlTree,
    shape: Shape,
    private readonly environment: Environment | undefined,
  ) {
    this.value = this.#read(tree.root, shape, []);
  }

  /** The line of the value at `path` or, if there is none, of the nearest one around it. */
  lineOf(path: Path): number {
    let line = this.tree.lineOf(this.tree.root);
    let value = this.value;
    for (const step of path) {
      const found = this.#lines.get(value)?.get(step);
      if (found === undefined) break;
      line = found;
      value = (value as Record<PropertyKey, unknown>)[step];
    }
    return line;
  }

  #read(written: unknown, shape: Shape, path: Path): unknown {
    if (shape.isJsonText) return this.#json(written, path);
    const node = this.tree.resolve(written, path);
    if (isMap(node)) return this.#map(node, shape, path);
    if (isSeq(node)) {
      const itemShape = shape.item();
      const items = node.items.map((item, index) => this.#read(item, itemShape, [...path, index]));
      this.#lines.set(items, new Map(node.items.map((item, index) => [index, this.tree.lineOf(item)])));
      return items;
    }
    if (isScalar(node) && (node.value !== null || node.source)) return this.#scalar(node, shape, path);
    // A section whose lines are all commented out.
    return shape.takes('object') && !shape.takes('string') ? {} : null;
  }

  #map(node: YAMLMap, shape: Shape, path: Path): object {
    const known = shape.knownKeys;
    const map: Record<string, unknown> = Object.create(null);
    const lines = new Map<PropertyKey, number>();
    for (const [key, { line, value }] of this.tree.members(node, path)) {
      const report = (message: string) => this.tree.problems.push({ line, path: [...path, key], message });
      if (known && !known.includes(key)) report(`unknown key: ${suggestion(key, known)}`);
      // The validator would drop it without a word.
      else if (key === '__proto__') report('this name is reserved: use another');
      else map[key] = this.#read(value, shape.member(key), [...path, key]);
      lines.set(key, line);
    }
    this.#lines.set(map, lines);
    return map;
  }

  #scalar(node: Scalar, shape: Shape, path: Path): unknown {
    const { value, source = '' } = node;
    if (typeof value !== 'string') {
      const fits = shape.takes(value === null ? 'null' : typeof value) && String(value) === source;
      return fits || !shape.takes('string') ? value : source;
    }
    const text = shape.isWithheld ? value : this.#substitute(value, node, path);
    if (text === value || shape.takes('string')) return text;
    if (shape.takes('number') && JSON_NUMBER.test(text)) return Number(text);
    return shape.takes('boolean') && /^(?:true|false)$/.test(text) ? text === 'true' : text;
  }

  #substitute(text: string, node: Scalar, path: Path): string {
    const environment = this.environment;
    if (!environment) return text;
    return text.replace(REFERENCE, (reference, name: string | undefined) => {
      if (reference.startsWith('$$')) return reference.slice(1);
      const value = name && Object.hasOwn(environment, name) ? environment[name] : undefined;
      if (value !== undefined) return value;
      const message = name
        ? `the environment variable ${name} is not set: set it, or write the value here`
        : `write a variable as \${NAME}, with no default, or the characters themselves as $\${`;
      this.unresolved.push({ line: this.tree.lineOf(node), path, message });
      return reference;
    });
  }

  #json(written: unknown, path: Path): string {
    const node = this.tree.resolve(written, path);
    if (isSeq(node)) return `[${node.items.map((item, index) => this.#json(item, [...path, index])).join(',')}]`;
    if (isMap(node)) {
      const members = [...this.tree.members(node, path)];
      return `{${members.map(([key, { value }]) => `${JSON.stringify(key)}:${this.#json(value, [...path, key])}`).join(',')}}`;
    }
    if (!isScalar(node)) return 'null';
    const { value, source = '' } = node;
    if (typeof value !== 'number') return JSON.stringify(value);
    return JSON_NUMBER.test(source) ? source : JSON.stringify(source);
  }
}
