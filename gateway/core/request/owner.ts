import type { Capability } from '../access/names.ts';
import { Denial } from '../denial.ts';
import { foldCase } from '../fold-case.ts';
import { Json, stringsIn } from '../json.ts';
import type { Lookup, Rule } from '../policy/policy.ts';
import { atOnce, STEP_ITEMS, type Work } from '../work.ts';
import { type Argument, byElement, keysOf, occurrences } from './arguments.ts';
import { readTarget } from './request.ts';
import { fill, variablesOf } from './required-names.ts';

export const MAX_LOOKUPS = 100;
const INTEGER = /^-?(?:0|[1-9]\d*)$/;

/** One look-up to make, with a value for each variable of its steps. */
export interface Question {
  readonly lookup: Lookup;
  readonly values: ReadonlyMap<string, Json>;
  readonly needs: Capability;
}

/** The arguments that a look-up's steps name. */
export function argumentsOf(first: Lookup): string[] {
  const variablesIn = ({ ask }: Lookup) =>
    ('get' in ask ? [ask.get] : stringsIn(Json.ofChecked(ask.arguments))).flatMap(variablesOf);
  const later = first.next ? argumentsOf(first.next).filter((name) => name !== 'found') : [];
  return [...new Set([...variablesIn(first), ...later])];
}

/** What must be asked before a call may go on. Throws the denial for arguments that cannot be asked about. */
export function* questionsFor(rule: Rule, given: readonly Argument[]): Work<Question[]> {
  let count = 0;
  const questions = new Map<string, Question>();
  for (const [index, lookup] of rule.owner.entries()) {
    const variables = argumentsOf(lookup);
    for (const all of byElement(given)) {
      count += all.length + 1;
      if (count > STEP_ITEMS) yield;
      const found = new Map(variables.map((name) => [name, valuesToAsk(all, name)]));
      // What the path or `require` gives is there in every call, so it does not show that this one is meant.
      const isAlways = (name: string) =>
        rule.require.some((template) => variablesOf(template).includes(name)) ||
        all.some((each) => each.name === name && each.place === 'path' && !each.aside);
      const own = variables.filter((name) => !isAlways(name));
      if (lookup.optional && own.length > 0 && own.every((name) => found.get(name)?.length === 0)) continue;

      let choices = [new Map<string, Json>()];
      for (const [key, values] of found) {
        if (values.length === 0 || (!isRead(all, key) && !lookup.optional)) throw unaskable(key, 'it has no value');
        if (choices.length * values.length > MAX_LOOKUPS) throw tooMany();
        choices = choices.flatMap((choice) => values.map((value) => new Map(choice).set(key, value)));
      }
      for (const values of choices) {
        const id = `${index} ${[...values.values()].map(({ raw }) => raw)}`;
        if (questions.set(id, { lookup, values, needs: rule.needs }).size > MAX_LOOKUPS) throw tooMany();
      }
    }
  }
  return [...questions.values()];
}

/** The same for a form that a running task asked for. Only a look-up that names one of its fields is made. */
export function questionsForForm(rule: Rule, form: readonly Argument[]): Question[] {
  const meant = rule.owner.filter((lookup) => argumentsOf(lookup).some((key) => occurrences(form, key).length > 0));
  return atOnce(questionsFor({ ...rule, owner: meant }, form));
}

/** Whether the server will read the arguments of some look-up, in each element of a body that is a list. */
export function* picksByOwner({ owner }: Rule, given: readonly Argument[]): Work<boolean> {
  const picks = (all: readonly Argument[]) =>
    owner.some((lookup) => argumentsOf(lookup).every((key) => isRead(all, key)));
  let count = 0;
  for (const all of byElement(given)) {
    if (!picks(all)) return false;
    count += all.length + 1;
    if (count > STEP_ITEMS) yield;
  }
  return true;
}

/** In another letter case or place the server may never read it, and take its absence for "all". */
function isRead(all: readonly Argument[], key: string): boolean {
  return occurrences(all, key).some(({ name, aside }) => !aside && [name, name.replace(/\[\d*\]$/, '')].includes(key));
}

export function isAskable({ raw, string }: Json): boolean {
  return string === undefined ? INTEGER.test(raw) : string !== '';
}

export function tooMany(): Denial {
  return new Denial('owner-not-held', { reason: `the call would take more than ${MAX_LOOKUPS} look-ups` });
}

/** A look-up's path, with each value as one escaped segment. */
export function pathFor(template: string, values: Question['values']): string {
  const path = fill(template, (key) => {
    const text = values.get(key)?.scalar ?? '';
    if (/^\.\.?$|[/\\\p{Cs}]|%2f|%5c/iu.test(text)) throw unaskable(key, 'it is not one segment of a path');
    return encodeURIComponent(text);
  });
  const target = readTarget(path);
  if ('message' in target) throw new Denial('owner-not-held', { reason: target.message });
  return path;
}

/** A look-up's arguments. A string that is only a variable gives way to the value, which keeps its type. */
export function argumentsFor(template: Json, values: Question['values']): Json {
  const text = template.string;
  if (text === undefined) return template.map((each) => argumentsFor(each, values));
  return (
    (text.startsWith('{') && text.endsWith('}') && values.get(text.slice(1, -1))) ||
    Json.of(fill(text, (key) => values.get(key)?.scalar))
  );
}

/** Each value that some server might read for an argument. */
function valuesToAsk(all: readonly Argument[], key: string): Json[] {
  const values = new Map<string, Json>();
  for (const argument of occurrences(all, key)) {
    const { name, value, pair, place, aside } = argument;
    if (foldCase(name) !== foldCase(key) && keysOf(argument).length > 1)
      throw unaskable(key, 'it comes with an operator');
    const mayBeList = pair !== undefined || (place === 'path' && !aside);
    const parts = mayBeList ? (value.string?.split(',').map(Json.of) ?? []) : [];
    for (const each of value.isArray ? value.items : [value, ...parts]) {
      if (!isAskable(each)) throw unaskable(key, 'it is neither text nor an integer');
      // A header repeats a number as text, and a tool would not find it in that form.
      if (!aside || !values.has(each.scalar ?? '')) values.set(each.raw, each);
    }
  }
  return [...values.values()];
}

function unaskable(key: string, why: string): Denial {
  return new Denial('owner-not-held', { key, reason: `no look-up can be made: ${why}` });
}
