import { printable } from '../../../config/input-error.ts';
import { counted } from '../wording.ts';
import type { Change, Effect } from './change.ts';

const HEADINGS: readonly (readonly [Effect, string])[] = [
  ['widens', 'Widens'],
  ['narrows', 'Narrows'],
  ['neutral', 'Neither'],
];

/** One change, with all the subjects that it happened to. */
type Row = readonly [message: string, subjects: string[]];

export function isWidened(changes: readonly Change[]): boolean {
  return changes.some(({ effect }) => effect === 'widens');
}

export function diffAsText(changes: readonly Change[]): string {
  const lines = sections(changes).flatMap(([heading, rows]) => [
    `${heading}:`,
    ...rows.map(([message, subjects]) => printable(`  ${subjects.join(', ')}: ${message}`)),
    '',
  ]);
  return [...lines, verdict(changes)].join('\n');
}

/** A pull-request comment. */
export function diffAsMarkdown(changes: readonly Change[]): string {
  const lines = sections(changes).flatMap(([heading, rows]) => [
    '',
    `#### ${heading}`,
    '',
    ...rows.map(([message, subjects]) => `- ${subjects.map(code).join(', ')}: ${quotesAsCode(message)}`),
  ]);
  return [`### ${verdict(changes)}`, ...lines].join('\n');
}

function verdict(changes: readonly Change[]): string {
  if (changes.length === 0) return 'The two policies mean the same.';
  const widenings = rowsOf(changes, 'widens').length;
  return widenings > 0 ? `The policy is widened, in ${counted(widenings, 'way')}.` : 'The policy is not widened.';
}

function sections(changes: readonly Change[]): (readonly [string, Row[]])[] {
  const all = HEADINGS.map(([effect, heading]) => [heading, rowsOf(changes, effect)] as const);
  return all.filter(([, rows]) => rows.length > 0);
}

function rowsOf(changes: readonly Change[], effect: Effect): Row[] {
  const subjects = new Map<string, Set<string>>();
  for (const { subject, message } of changes.filter((change) => change.effect === effect)) {
    subjects.set(message, (subjects.get(message) ?? new Set<string>()).add(subject));
  }
  return [...subjects].map(([message, names]) => [message, [...names]]);
}

/** A message holds a policy's own words only as JSON strings. As code they cannot link, mention or format. */
function quotesAsCode(message: string): string {
  return message.replace(/"((?:[^"\\]|\\.)*)"/gs, (quoted, text: string) => code(text || quoted));
}

function code(text: string): string {
  const longestRun = (text.match(/`+/g) ?? []).reduce((longest, run) => Math.max(longest, run.length), 0);
  const fence = '`'.repeat(longestRun + 1);
  const padding = longestRun > 0 ? ' ' : '';
  return `${fence}${padding}${printable(text)}${padding}${fence}`;
}
