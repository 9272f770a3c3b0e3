import { isName } from '../access/names.ts';
import { Denial } from '../denial.ts';
import { MAX_NAME_LENGTH, type WalkOptions, type WalkRules } from '../walker/options.ts';
import { Walker } from '../walker/walker.ts';
import { STEP_ITEMS, STEP_LENGTH, type Work } from '../work.ts';
import { type Argument, keysOf } from './arguments.ts';

/** The streams that arguments name, or the denial for the first that `covers` refuses. */
export function* streamsNamed(
  all: readonly Argument[],
  rules: WalkRules,
  maxDepth: number,
  covers: (name: string) => boolean,
): Work<string[] | Denial> {
  const named = new Set<string>();
  const members: string[] = [];
  let count = 0;
  for (const argument of all) {
    if (++count % STEP_ITEMS === 0) yield;
    // The usual argument is one covered name, and needs no walk.
    const key = argument.folded;
    const name = rules.keys.has(key) && !rules.likes?.has(key) ? argument.value.string : undefined;
    if (name !== undefined && name.length <= MAX_NAME_LENGTH && isName(name) && covers(name)) named.add(name);
    else members.push(...asMember(argument, rules));
  }
  if (members.length === 0) return [...named];
  const options: WalkOptions = {
    rules,
    maxDepth,
    side: 'arguments',
    covers,
    onName(slug, where) {
      if (!covers(slug)) return new Denial('argument-outside-slice', { ...where(), slug });
      named.add(slug);
      return undefined;
    },
  };
  const [walker, text] = [new Walker(options), `{${members.join(',')}}`];
  for (let at = 0; at < text.length && !walker.write(text.slice(at, at + STEP_LENGTH)); at += STEP_LENGTH) {
    if (at + STEP_LENGTH < text.length) yield;
  }
  const denial = walker.end();
  if (!denial) return [...named];
  return denial.cause.startsWith('response-') ? new Denial('argument-not-allowed', denial.detail) : denial;
}

/** An argument as the member of a JSON object that a server would make of it; nothing if it can name no stream. */
function asMember(argument: Argument, rules: WalkRules): string[] {
  const isWatched = (key: string) => rules.keys.has(key) || rules.nameKeys.has(key);
  const { name, folded, flat, value, pair } = argument;
  const parts = pair === undefined || isWatched(folded) ? [folded] : keysOf(argument);
  const keys = !parts.some(isWatched) && isWatched(flat) ? [flat] : parts;
  if (!keys.some(isWatched)) return /[[{\\]/.test(value.raw) ? [`${JSON.stringify(name)}:${value.raw}`] : [];
  if (pair === undefined) return [`${JSON.stringify(name)}:${value.raw}`];

  // What follows a key of `watch_names` is a stream's name, so it keeps its letter case.
  const written = keys.some((key) => rules.nameKeys.has(key))
    ? name.split(name.includes('[') ? /[[\]]|__/ : /\.|__/).filter(Boolean)
    : keys;
  const list = JSON.stringify(value.string?.split(','));
  return [`${written.map((key) => `${JSON.stringify(key)}:`).join('{')}${list}${'}'.repeat(written.length - 1)}`];
}
