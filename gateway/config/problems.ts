import type { z } from 'zod';
import { InputError, printable, suggestion } from './input-error.ts';

export type Path = readonly PropertyKey[];

/** Something wrong in a file. The message holds the fix, and never a value that could be a secret. */
export interface Problem {
  readonly line: number;
  readonly path: Path;
  readonly message: string;
}

const MOST_SHOWN = 100;
const TYPE_NAMES: Readonly<Record<string, string>> = {
  string: 'text',
  number: 'a number',
  int: 'a whole number',
  boolean: 'true or false',
  array: 'a list, such as [a, b]',
  object: 'a map of keys and values',
  record: 'a map of keys and values',
};

/** One error that lists a file's problems, a line each, in the file's order. */
export function problemsError(file: string, problems: readonly Problem[]): InputError {
  const sorted = problems.toSorted((a, b) => a.line - b.line);
  const lines = sorted.slice(0, MOST_SHOWN).map((problem) => formatProblem(file, problem));
  if (sorted.length > MOST_SHOWN) lines.push(`... and ${sorted.length - MOST_SHOWN} more`);
  return new InputError([...new Set(lines)].join('\n'));
}

/** `policy.yaml:7: tools.fleet_show.classes[0]: message`, with nothing in it that a terminal would obey. */
export function formatProblem(file: string, { line, path, message }: Problem): string {
  const steps = path.map((step) => (typeof step === 'number' ? `[${step}]` : `.${String(step)}`));
  const place = steps.join('').replace(/^\./, '');
  return printable(`${file}:${line}: ${place && `${place}: `}${message}`);
}

/** Plain words for the validator's generic complaints. A schema's own message wins over these. */
export function describeIssue(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.input === undefined) return 'is required: add it';
  if (issue.input === null) return 'has no value: give it one, or remove it';
  if (isQuoted(issue)) return 'is in quotes, which make it text: take them off';
  switch (issue.code) {
    case 'invalid_type':
      return `must be ${TYPE_NAMES[issue.expected] ?? issue.expected}`;
    case 'invalid_value':
      if (issue.values.length === 1) return `must be ${String(issue.values[0])}`;
      return `is not a known value: ${suggestion(String(issue.input), issue.values.map(String))}`;
    case 'too_small':
      return issue.minimum === 1 && issue.origin !== 'number'
        ? 'must not be empty'
        : `must be at least ${issue.minimum}`;
    case 'too_big':
      return `must be at most ${issue.maximum}`;
    default:
      return undefined;
  }
}

/** Whether a number or boolean would have done, and was written as text. */
function isQuoted(issue: z.core.$ZodRawIssue): boolean {
  const { input } = issue;
  if (typeof input !== 'string') return false;
  if (issue.code === 'invalid_value') return issue.values.some((value) => String(value) === input);
  if (issue.code !== 'invalid_type') return false;
  return issue.expected === 'boolean'
    ? /^(?:true|false)$/.test(input)
    : issue.expected === 'number' && /^\d+$/.test(input);
}

/** Replaces "matches no choice" by the complaints of the choice that the writer plainly meant. */
export function specificIssues(issue: z.core.$ZodIssue): { readonly path: Path; readonly message: string }[] {
  if (issue.code === 'invalid_key') return issue.issues.map(({ message }) => ({ path: issue.path, message }));
  if (issue.code !== 'invalid_union' || issue.errors.length === 0) return [issue];
  const choices = issue.errors.map((issues) => issues.flatMap(specificIssues));
  const meant = issue.errors.findIndex((issues) => !issues.some(isOtherKind));
  const found = choices[meant]?.map(({ path, message }) => ({ path: [...issue.path, ...path], message }));
  const messages = new Set(choices.flat().map(({ message }) => message));
  return found ?? [{ path: issue.path, message: [...messages].join(', or ').replaceAll(', or must be', ', or') }];
}

function isOtherKind(issue: z.core.$ZodIssue): boolean {
  if (issue.path.length > 0) return false;
  if (issue.code === 'invalid_union') return issue.errors.every((issues) => issues.some(isOtherKind));
  return issue.code === 'invalid_type' || issue.code === 'invalid_value';
}
