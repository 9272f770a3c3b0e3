import { ADVICE, type Cause } from '../../core/denial.ts';
import type { Row } from './row.ts';
import type { Verdict } from './verify.ts';

/** Why a ref that a caller really saw can have no row. */
export const UNKNOWN_REF_REASONS = [
  'The caller had no valid token and came during a flood. Those rows are capped by rate, and the rest are only ' +
    'counted ("rowfence ledger list --kind summary"); the access log has the ref and its cause.',
  'The ledger could not be written, so the row went to the gateway\'s stderr ("rowfence ledger list --kind outage"). ' +
    'It is stored once the ledger is back, unless too many waited or that gateway has ended.',
  'The row was pruned ("rowfence ledger list --kind prune") or damaged ("rowfence ledger verify").',
  'The ref is from a gateway with another ledger.',
];

/** What the operator should do about a stored cause. */
export function adviceFor(cause: string): string {
  return Object.hasOwn(ADVICE, cause) ? ADVICE[cause as Cause] : 'Another version of rowfence wrote this cause.';
}

/** A row's particulars in one line. It can hold an outsider's text. */
export function describeRow(row: Row): string {
  switch (row.kind) {
    case 'denial':
      return [row.shadow && 'shadow', row.server && `server=${row.server}`, pairs(row.detail)]
        .filter(Boolean)
        .join(' ');
    case 'summary':
      return `${row.count} denials without a valid token since ${row.since} have no row: ${pairs(row.causes)}`;
    case 'outage':
      return `unwritable since ${row.since}; rows sent to stderr: ${row.count}, only there: ${row.lost ?? row.count} (${row.reason})`;
    case 'prune':
      return `segments dropped: ${row.count}, all older than ${row.before}`;
  }
}

/** A verdict as lines. They can hold text from a damaged store. */
export function describeVerdict({ segments, rows, breaks }: Verdict): string[] {
  if (breaks.length === 0) return [`The ledger is intact: ${rows} row(s) in ${segments} segment(s).`];
  return [
    'The ledger is broken:',
    ...breaks.map(({ where, problem }) => `  ${where}: ${problem}.`),
    'Keep a copy as evidence, then restore these segments from a backup. Gateways go on writing meanwhile.',
  ];
}

function pairs(values: object): string {
  return Object.entries(values)
    .map(([name, value]) => `${name}=${JSON.stringify(value)}`)
    .join(' ');
}
