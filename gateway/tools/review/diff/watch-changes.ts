import { foldCase } from '../../../core/fold-case.ts';
import { keysOf, pairArguments } from '../../../core/request/arguments.ts';
import { conditionOf, likeText, quote } from '../wording.ts';
import { canonical, type Finding, narrows, sameBut, widens, without } from './change.ts';
import { implies, type RuleMeaning, type SideWatch } from './meaning.ts';

/** Whether calls were refused for naming no stream, and still need only one watched argument to pass. */
export function turnsOnNaming(before: RuleMeaning): boolean {
  const asksOwner = [...before.owner].some(({ optional }) => !optional);
  return before.rows === 'arguments' && before.require.size === 0 && !before.injection && !asksOwner;
}

export function compareWatch(before: RuleMeaning, after: RuleMeaning): Finding[] {
  return compareWatchLists(before.watch, after.watch, (key, message) =>
    judgeArgumentCheck(before, message, isOperatorOn(key, before)),
  );
}

export function compareWatchLists(
  before: ReadonlySet<SideWatch>,
  after: ReadonlySet<SideWatch>,
  judgeArgument = (_key: string, message: string) => narrows(message),
): Finding[] {
  const lost = bySides(notImplied(before, after)).map(({ entry, text }) => {
    const remaining = [...after].filter((other) => sameBut('unless', entry, other));
    const waivers = remaining.flatMap(({ unless }) => (unless ? conditionOf(unless) : []));
    return widens(`no longer watches ${text}${waivers.length > 0 ? ` when ${waivers.join(' and ')}` : ''}`);
  });
  const gained = bySides(notImplied(after, before)).map(({ entry, text, sides }) => {
    const message = `now watches ${text}${entry.unless ? `, unless ${conditionOf(entry.unless)}` : ''}`;
    const rivals = [...before].filter((old) => sides.includes(old.in) && foldCase(old.key) === foldCase(entry.key));
    if (rivals.some(({ like }) => like !== entry.like)) {
      return widens(`${message}, so a value of that form, foreign before, can pass`);
    }
    return entry.in === 'arguments' ? judgeArgument(entry.key, message) : narrows(message);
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

export function notImplied(entries: ReadonlySet<SideWatch>, others: ReadonlySet<SideWatch>): SideWatch[] {
  return [...entries].filter((entry) => ![...others].some((other) => implies(other, entry)));
}

/** Speaks once of a key that changed alike on both sides. `entry` is then the one for arguments. */
function bySides(entries: readonly SideWatch[]): { entry: SideWatch; text: string; sides: string[] }[] {
  const present = new Set(entries.map(canonical));
  return entries.flatMap((entry) => {
    const inArguments = present.has(canonical({ ...entry, in: 'arguments' }));
    const inResponses = present.has(canonical({ ...entry, in: 'response' }));
    const text = `${quote(entry.key)}${likeText(entry.like)}`;
    if (inArguments && inResponses)
      return entry.in === 'arguments' ? { entry, text, sides: ['arguments', 'response'] } : [];
    return { entry, text: `${text} in ${inArguments ? 'arguments' : 'responses'}`, sides: [entry.in] };
  });
}
