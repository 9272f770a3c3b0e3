import { Denial } from '../denial.ts';
import { foldCase } from '../fold-case.ts';
import { AND_BELOW, type Place, type WalkOptions } from './options.ts';

/** What the nearest key above a value, looking through arrays, says about it. */
export interface Watch {
  readonly key: string;
  /** Strings and numbers here are names. */
  readonly values: boolean;
  /** The member names of an object here are names. */
  readonly members: boolean;
  readonly likes: readonly string[] | undefined;
}

interface Container {
  /** What applies to the container itself. */
  readonly watch: Watch | undefined;
  /** The member or index being read. */
  step: string | number;
  /** What applies to the value being read. */
  inner: Watch | undefined;
}

/** Paths go to the ledger, and a key can be any length. */
const MAX_STEP_SHOWN = 128;

/** The open objects and arrays of one walk, through every level of embedded JSON. */
export class Position {
  readonly #wholes: readonly (readonly string[])[];
  readonly #open: Container[] = [];

  constructor(private readonly options: WalkOptions) {
    this.#wholes = options.rules.ignore.flatMap((steps) => (steps.at(-1) === AND_BELOW ? [steps.slice(0, -1)] : []));
  }

  get depth(): number {
    return this.#open.length;
  }

  /** What applies to the value being read. */
  get watch(): Watch | undefined {
    const watch = this.#open.at(-1)?.inner;
    return watch && !this.isUnread ? watch : undefined;
  }

  /** Whether the value being read lies at or under a path that is ignored whole. */
  get isUnread(): boolean {
    return this.#wholes.some((steps) => steps.length <= this.depth && this.#isUnder(steps));
  }

  /** What applies to the innermost container. */
  get containerWatch(): Watch | undefined {
    return this.#open.at(-1)?.watch;
  }

  startValue(): void {
    const container = this.#open.at(-1);
    if (typeof container?.step === 'number') container.step += 1;
  }

  startMember(key: string): void {
    const container = this.#open.at(-1);
    if (!container) return;
    container.step = key;
    const { keys, nameKeys, likes } = this.options.rules;
    const spelling = this.#spelling(key);
    const values = keys.has(spelling);
    const members = nameKeys.has(spelling);
    container.inner =
      (values || members) && !this.#ignored() ? { key, values, members, likes: likes?.get(spelling) } : undefined;
  }

  enter(kind: 'object' | 'array'): Denial | undefined {
    const { maxDepth, side } = this.options;
    const watch = this.watch;
    if (kind === 'object' && side === 'arguments' && watch?.values && !watch.members) {
      const reason = 'A watched argument holds an object, which could select other rows.';
      return new Denial('argument-not-allowed', { ...this.place(watch), reason });
    }
    if (this.depth >= maxDepth) {
      return new Denial('response-too-large', { reason: `The JSON is nested more than ${maxDepth} deep.` });
    }
    this.#open.push(kind === 'array' ? { watch, step: -1, inner: watch } : { watch, step: '', inner: undefined });
    return undefined;
  }

  leaveTo(depth: number): void {
    while (this.depth > depth) this.#open.pop();
  }

  place({ key }: Watch): Place {
    return { key, path: this.#open.map(({ step }) => `/${pointerStep(String(step))}`).join('') };
  }

  #spelling(key: string): string {
    return this.options.side === 'arguments' ? foldCase(key) : key;
  }

  #ignored(): boolean {
    return this.options.rules.ignore.some((steps) => steps.length === this.depth && this.#isUnder(steps));
  }

  #isUnder(steps: readonly string[]): boolean {
    return steps.every((wanted, depth) => this.#isAt(wanted, depth));
  }

  #isAt(wanted: string, depth: number): boolean {
    const step = String(this.#open[depth]?.step);
    return wanted === '*' || wanted === step || wanted === this.#spelling(step);
  }
}

function pointerStep(step: string): string {
  const shown = step.length > MAX_STEP_SHOWN ? `${step.slice(0, MAX_STEP_SHOWN)}…` : step;
  return shown.replaceAll('~', '~0').replaceAll('/', '~1');
}
