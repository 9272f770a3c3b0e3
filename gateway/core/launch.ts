import { EVERYTHING } from './access/names.ts';
import { Denial } from './denial.ts';
import type { SliceSpelling } from './policy/policy.ts';
import { spellSlice } from './request/slice-spelling.ts';

export const SLICE_VARIABLE = 'ROWFENCE_SLICE';
export const SECRET = '{secret}';
/** As in `like`, `+` lets a name have several segments. */
export const ONE_NAME = /\{\+?name\}/g;
export const ALL_NAMES = /\{\+?names\}/g;

const PLAIN = { header: '', separator: ',', template: '{name}', pattern: undefined, all: undefined };
const AS_JSON: SliceSpelling = { ...PLAIN, format: 'json' };
const AS_ONE: SliceSpelling = { ...PLAIN, format: 'single' };

/** An upstream's `command`, as the settings have it. */
export interface CommandTemplate {
  readonly command: readonly string[];
  readonly env: Readonly<Record<string, string>>;
  readonly cwd: string;
}

/** The process that a message may go to. One that was started for another slice or caller must not get it. */
export interface Launch {
  /** The caller's names at `read`, and their JSON. */
  readonly names: readonly string[];
  readonly slice: string;
  readonly command: readonly string[];
  /** Each value is cut where the secret goes, so that no name can spell a place for it. */
  readonly env: readonly (readonly [name: string, aroundSecret: readonly string[]])[];
  readonly cwd: string;
  /** Who asks, and under which scopes. Only an MCP message has them, and nothing else can go to a process. */
  readonly caller?: string;
  readonly scope?: string;
}

/** Fills a command in for a slice. A name that does not fit is a denial: it is never dropped or escaped. */
export class Launcher {
  /** Only a memo. A slice gives the same array of names each time. */
  readonly #known = new WeakMap<readonly string[], Launch | Denial>();

  constructor(private readonly template: CommandTemplate) {}

  for(names: readonly string[]): Launch | Denial {
    const launch = this.#known.get(names) ?? this.#fill(names);
    this.#known.set(names, launch);
    return launch;
  }

  #fill(names: readonly string[]): Launch | Denial {
    const { command, env, cwd } = this.template;
    const slice = spellSlice(names, AS_JSON);
    if (slice instanceof Denial) return slice;
    for (const text of [...command, ...Object.values(env), cwd]) {
      for (const place of [...(text.match(ONE_NAME) ?? []), ...(text.match(ALL_NAMES) ?? [])]) {
        const denial = unfit(names, place, command.includes(text) && text.startsWith(place));
        if (denial) return denial;
      }
    }
    const fill = (text: string) => text.replace(ONE_NAME, () => names[0] as string);
    return {
      names,
      slice,
      command: command.flatMap((argument) => (argument.match(ALL_NAMES) ? names : fill(argument))),
      env: Object.entries(env).map(([name, value]) => [name, value.split(SECRET).map(fill)]),
      cwd: fill(cwd),
    };
  }
}

function unfit(names: readonly string[], place: string, beginsArgument: boolean): Denial | undefined {
  const unsendable = (what: string, slug?: string) =>
    new Denial('slice-not-sendable', { reason: `the command's "${place}" cannot carry ${what}`, slug });
  // Many programs take no folder at all for every folder.
  if (names.length === 0) return new Denial('empty-slice', { reason: `the command's "${place}" needs a name` });
  if (names.length > 1 && place.match(ONE_NAME)) return unsendable('more than one name');
  for (const name of names) {
    if (name === EVERYTHING) return unsendable('"*": narrow the caller to a stream');
    if (name.endsWith('/') && place !== '{+names}') return unsendable('a branch: narrow the caller to a stream', name);
    // The stream "a" does not cover "a/b", but its folder would hold the other's.
    if (name.includes('/') && !place.includes('+')) {
      return unsendable(`a "/": write "${place.replace('{', '{+')}" if no stream lies inside another`, name);
    }
    // ".snapshot" or a Kubernetes volume's "..data" holds every tenant's folder, and ".rowfence" the keys.
    if (/(?:^|\/)\./.test(name)) return unsendable('a segment that starts with "."', name);
    if (beginsArgument && name.startsWith('-')) return unsendable('a name that would read as an option', name);
    const spelt = spellSlice([name.replace(/\/$/, '')], AS_ONE);
    if (spelt instanceof Denial) return spelt;
  }
  return undefined;
}
