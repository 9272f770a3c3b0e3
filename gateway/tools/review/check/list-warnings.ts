// What a caller's own arguments can do to a filter, and learn from a list.

import { NO_POLICY } from '../../../config/policy-file.ts';
import { DEFAULT_WATCH } from '../../../config/policy-schema.ts';
import type { Each, Rule } from '../../../core/policy/policy.ts';
import { hasVerb, looksLikeCollection, looksLikePaging, looksLikeSearch } from '../name-hints.ts';
import { acceptsAnything, isChecked } from '../rule-arguments.ts';
import { quote, quoteAll } from '../wording.ts';
import type { Reviewed, Warning } from './warning.ts';

export function* listWarnings(reviewed: Reviewed): Iterable<Warning> {
  const { rule } = reviewed;
  if (rule.accepts?.includes('*')) {
    yield [['accepts'], '"*" admits every argument, even one that acts as someone else: list them by name'];
  }
  if (rule.inject !== undefined && !rule.accepts) {
    const risk = `another argument can override ${quote(rule.inject)}, crowd it out or act as someone else`;
    yield [['inject'], `${risk}: list the arguments in "accepts"`];
  }
  const dropping = rule.each.filter(({ drop }) => drop);
  if (dropping.length > 0) yield [['each'], dropReveals(rule, dropping)];
  else if (reliesOnRefusal(reviewed)) yield* searchWarnings(reviewed);
}

function dropReveals(rule: Rule, dropping: readonly Each[]): string {
  const when = rule.inject === undefined ? '' : `if it ignores ${quote(rule.inject)}, `;
  const paging = `under "else: drop", ${when}the server sorts and pages over everyone's rows, so short pages show how many others there are and where they sort`;
  const totals = dropping.some(({ remove }) => remove.length > 0) ? '' : ', as does a total that is not under "remove"';
  const searches = (rule.accepts ?? []).filter((name) => isSearch(name) && !isChecked(rule, name));
  if (searches.length > 0) {
    const risk = `A search by ${quoteAll(searches)} can then spell out their values, letter by letter`;
    return `${paging}${totals}. ${risk}: take it out of "accepts", or narrow with "inject"`;
  }
  const filters = filtersOf(rule);
  const guesses =
    filters.length > 0 ? `. A filter or sort by ${quoteAll(filters)} can test a guess at their values` : '';
  return `${paging}${totals}${guesses}`;
}

/** Nothing narrows the answer, and its author has not said that the server does: by `rows`, or by naming its header. */
function reliesOnRefusal({ rule, written }: Reviewed): boolean {
  const serverNarrows = written.rows === 'upstream' || rule.slice.header !== NO_POLICY.slice.header;
  const isFenced =
    rule.rows === 'arguments' || rule.inject !== undefined || rule.owner.some(({ optional }) => !optional);
  return rule.needs === 'read' && !isFenced && !serverNarrows;
}

function* searchWarnings(reviewed: Reviewed): Iterable<Warning> {
  const { rule, routes, serverIsBlind } = reviewed;
  // A server that was written for the gateway reads its header, and tends to use its keys.
  const mayBeBlind = serverIsBlind || rule.watch.some(({ key }) => !DEFAULT_WATCH.includes(key));
  const isBlindList = mayBeBlind && isList(reviewed);
  const saysSearch = [rule.name, ...routes.map(({ path }) => path)].some((name) => hasVerb(name, 'search'));
  const filters = filtersOf(rule).filter((name) => isBlindList || saysSearch || looksLikeSearch(name));
  if (acceptsAnything(rule) ? !isBlindList && !saysSearch : filters.length === 0) return;
  const search = acceptsAnything(rule) ? 'a search' : `a search by ${quoteAll(filters)}`;
  yield [
    [],
    `${search} is refused only when another tenant's row matches, which lets a caller spell that row out: narrow it with "inject", or leave searches out of "accepts". If the server narrows it, write "rows: upstream"`,
  ];
}

function isList({ rule, routes }: Reviewed): boolean {
  if (rule.each.length > 0) return rule.each.some(({ row }) => row.includes('*'));
  return hasVerb(rule.name, 'list') || routes.some(({ path }) => looksLikeCollection(path));
}

/** The accepted arguments that may choose among rows. */
function filtersOf(rule: Rule): string[] {
  return (rule.accepts ?? [])
    .filter((name) => isSearch(name) || !looksLikePaging(name))
    .filter((name) => !isChecked(rule, name));
}

function isSearch(accepted: string): boolean {
  return accepted.endsWith('*') || looksLikeSearch(accepted);
}
