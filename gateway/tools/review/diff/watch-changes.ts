import { foldCase } from '../../../core/fold-case.ts';
import { keysOf, pairArguments } from '../../../core/request/arguments.ts';
import { conditionOf, quote } from '../wording.ts';
import { canonical, type Finding, narrows, widens, without } from './change.ts';
import { implies, type RuleMeaning, type SideWatch } from './meaning.ts';

/** Whether calls were refused for naming no stream, and still need only one watched argument to pass. */
export function turnsOnNaming(before: RuleMeaning): boolean {
  return before.rows === 'arguments' && before.require.size === 0 && before.inject === undefined;
}

export function compareWatch(before: RuleMeaning, after: RuleMeaning): Finding[] {
  const lost = bySides(notImplied(before.watch, after.watch)).map(({ entry, text }) => {
    const remaining = [...after.watch].filter(({ key, in: side }) => key === entry.key && side === entry.in);
    const waivers = remaining.flatMap(({ unless }) => (unless ? conditionOf(unless) : []));
    return widens(`no longer watches ${text}${waivers.length > 0 ? ` when ${waivers.join(' and ')}` : ''}`);
  });
  const gained = bySides(notImplied(after.watch, before.watch)).map(({ entry, text }) => {
    const message = `now watches ${text}${entry.unless ? `, unless ${conditionOf(entry.unless)}` : ''}`;
    return entry.in === 'arguments'
      ? judgeArgumentCheck(before, message, isOperatorOn(entry.key, before))
      : narrows(message);
  });
  return [...lost, ...gained];
}

export function compareWatchNames(before: RuleMeaning, after: RuleMeaning): Finding[] {
  const lost = without(before.watchNames, after.watchNames).map((key) =>
    widens(`no longer checks the member names under ${quote(key)}`),
  );
  const gained = without(after.watchNames, before.watchNames).map((key) => {
    const message = `now checks the member names under ${quote(key)}`;
    return judgeArgumentCheck(before, message, isWatchedArgument(key, before));
  });
  return [...lost, ...gained];
}

/** One more check of arguments can also let a call through that had no way to pass. */
function judgeArgumentCheck(before: RuleMeaning, message: string, wasRefusedAsOperator: boolean): Finding {
  if (wasRefusedAsOperator) return widens(`${message}, so that argument is no longer refused as an object or operator`);
  if (!turnsOnNaming(before)) return narrows(message);
  return widens(`${message}, so a call that names a stream only there, denied before, is allowed`);
}

function isWatchedArgument(key: string, rule: RuleMeaning): boolean {
  const keys = [...rule.watch].flatMap((entry) => (entry.in === 'arguments' ? entry.key : []));
  return keys.some((watched) => foldCase(watched) === foldCase(key));
}

/** Whether a query parameter of this name, such as `slug.ne`, is read as a part of one that is already checked. */
function isOperatorOn(name: string, rule: RuleMeaning): boolean {
  const [argument] = pairArguments(new URLSearchParams([[name, '']]).toString(), 'query');
  const parts = argument ? keysOf(argument).filter((part) => part !== foldCase(name)) : [];
  return parts.some((part) => isWatchedArgument(part, rule) || [...rule.watchNames].map(foldCase).includes(part));
}

function notImplied(entries: ReadonlySet<SideWatch>, others: ReadonlySet<SideWatch>): SideWatch[] {
  return [...entries].filter((entry) => ![...others].some((other) => implies(other, entry)));
}

/** Speaks once of a key that changed alike on both sides. `entry` is then the one for arguments. */
function bySides(entries: readonly SideWatch[]): { entry: SideWatch; text: string }[] {
  const present = new Set(entries.map(canonical));
  return entries.flatMap((entry) => {
    const inArguments = present.has(canonical({ ...entry, in: 'arguments' }));
    const inResponses = present.has(canonical({ ...entry, in: 'response' }));
    if (inArguments && inResponses) return entry.in === 'arguments' ? { entry, text: quote(entry.key) } : [];
    return { entry, text: `${quote(entry.key)} in ${inArguments ? 'arguments' : 'responses'}` };
  });
}
