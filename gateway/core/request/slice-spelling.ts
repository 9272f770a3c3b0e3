import { EVERYTHING } from '../access/names.ts';
import { Denial } from '../denial.ts';
import type { SliceSpelling } from '../policy/policy.ts';

/** Common servers refuse a header line of 8 KiB. */
export const MAX_SLICE_BYTES = 8000;

const VISIBLE_ASCII = /^[\x21-\x7e]+$/;

/** Only a memo. A slice gives the same array of names each time. */
const lastSpelled = new WeakMap<readonly string[], { spelling: SliceSpelling; text: string | Denial }>();

/** Writes a slice's names the upstream's way. A name that does not fit is a denial: it is never dropped or escaped. */
export function spellSlice(names: readonly string[], spelling: SliceSpelling): string | Denial {
  const last = lastSpelled.get(names);
  if (last?.spelling === spelling) return last.text;
  const text = spell(names, spelling);
  lastSpelled.set(names, { spelling, text });
  return text;
}

function spell(names: readonly string[], spelling: SliceSpelling): string | Denial {
  const tooLong = () => unsendable(`it takes more than ${MAX_SLICE_BYTES} bytes`);
  if (names.length > MAX_SLICE_BYTES) return tooLong();
  if (spelling.format !== 'json' && names.length === 0) {
    return new Denial('empty-slice', { reason: `format "${spelling.format}" cannot say "no rows"` });
  }
  if (spelling.format === 'single' && names.length > 1) return unsendable('format "single" takes exactly one name');

  const values: string[] = [];
  for (const name of names) {
    const problem = problemWith(name, spelling);
    if (problem) return unsendable(problem, name);
    values.push(name === EVERYTHING ? (spelling.all ?? name) : wrap(name, spelling.template));
  }
  const text = spelling.format === 'json' ? asciiJson(values) : values.join(spelling.separator);
  return text.length > MAX_SLICE_BYTES ? tooLong() : text;
}

function wrap(name: string, template: string): string {
  return template.split('{name}').join(name);
}

function problemWith(name: string, { format, pattern, separator, template, all }: SliceSpelling): string | undefined {
  if (name === EVERYTHING) return format === 'json' || all !== undefined ? undefined : '"*" needs an "all" value';
  if (pattern && !pattern.test(name)) return 'the name fails the pattern';
  // Otherwise a binding to a stream of that name would read as every row.
  if (name === all || wrap(name, template) === all) return 'the name reads as the "all" value';
  if (format === 'json') return undefined;
  if (name.endsWith('/')) return `format "${format}" cannot carry a branch`;
  if (!VISIBLE_ASCII.test(name)) return 'the name is not ASCII';
  return name.includes(separator) ? 'the name holds the separator' : undefined;
}

function asciiJson(values: readonly string[]): string {
  return JSON.stringify(values).replace(
    /[^\x20-\x7e]/g,
    (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

function unsendable(reason: string, slug?: string): Denial {
  return new Denial('slice-not-sendable', { reason, slug });
}
