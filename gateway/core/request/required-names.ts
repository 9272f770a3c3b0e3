import { Denial } from '../denial.ts';
import { type Argument, valuesOf } from './arguments.ts';

const VARIABLE = /\{([^{}]+)\}/g;

/** The argument names in a `require` template such as `{owner}/{repo}`. */
export function variablesOf(template: string): string[] {
  return Array.from(template.matchAll(VARIABLE), ([, name]) => name as string);
}

/** Builds the name that a `require` template asks for. Each part must be there, with one value. */
export function requiredName(template: string, all: readonly Argument[]): string | Denial {
  const variables = variablesOf(template);
  const parts = new Map<string, string>();
  for (const key of variables) {
    const [value, ...others] = new Set(valuesOf(all, key));
    if (!value || others.length > 0) {
      return new Denial('argument-not-allowed', { key, reason: `"${template}" needs exactly one value for it` });
    }
    // The owner "a/b" with the repo "c" must not pass for the owner "a" with the repo "b/c".
    if (variables.length > 1 && value.includes('/')) {
      return new Denial('argument-not-allowed', { key, reason: `a part of "${template}" may not hold "/"` });
    }
    parts.set(key, value);
  }
  return fill(template, (name) => parts.get(name));
}

/** Puts values into a template. A variable with no value stays as it is. */
export function fill(template: string, partOf: (name: string) => string | undefined): string {
  return template.replace(VARIABLE, (variable, name: string) => partOf(name) ?? variable);
}
