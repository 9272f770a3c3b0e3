import { z } from 'zod';
import type { Path } from './problems.ts';

/** Headers that belong to one connection or frame its message (RFC 9110 §7.6.1), and those the gateway writes. */
export const TRANSPORT_HEADERS = [
  'connection',
  'content-length',
  'content-type',
  'expect',
  'host',
  'keep-alive',
  'proxy-authenticate',
  'proxy-authorization',
  'proxy-connection',
  'te',
  'trailer',
  'transfer-encoding',
  'upgrade',
];

export const text = z.string().min(1);

/** A timer set for longer fires at once. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;
export const milliseconds = z.int().min(0).max(LONGEST_TIMER_MS);
export const timeout = z.int().min(1).max(LONGEST_TIMER_MS);

/** A header's name, other than those in `refused`. */
export function headerName(refused: readonly string[]) {
  return z
    .string()
    .regex(/^[\w!#$%&'*+.^`|~-]+$/, 'is not a legal header name: use letters, digits and "-"')
    .refine((name) => !refused.includes(name.toLowerCase()), 'the gateway must control this header: take it out');
}

/** One value, or a list of at least one. */
export function oneOrMore<T extends z.ZodType>(item: T) {
  return z.union([item, z.array(item).min(1)]);
}

export function listOf<T>(value: T | T[]): T[] {
  return Array.isArray(value) ? value : [value];
}

/** Text for which `problemWith` finds nothing to say. */
export function checkedText(problemWith: (text: string) => string | undefined) {
  return z.string().superRefine((value, context) => {
    const problem = problemWith(value);
    if (problem) complain(context, [], problem);
  });
}

export function complain(context: z.RefinementCtx, path: Path, message: string): void {
  context.addIssue({ code: 'custom', path: [...path], message });
}

/** The places in `values` that repeat an earlier one. */
export function repeats(values: readonly unknown[]): number[] {
  const seen = new Set<unknown>();
  return values.flatMap((value, index) => (seen.size === seen.add(value).size ? [index] : []));
}

/** RFC 6901, less the empty pointer. */
export const POINTER = /^(?:\/(?:[^~/]|~[01])*)+$/;
export const POINTER_ADVICE = 'is not a JSON Pointer: start with "/", and within a step write "~" as ~0 and "/" as ~1';
