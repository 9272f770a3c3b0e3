import type { Change, Holder } from '../../store/bindings/row.ts';
import { printable } from '../output.ts';

export function describeHolder({ kind, issuer, subject }: Holder): string {
  return printable(issuer === undefined ? `${kind} ${subject}` : `${kind} ${subject} (${issuer})`);
}

/** One line that says what a change leaves its holder with. */
export function describeChange(change: Change): string {
  if (change.action === 'revoke') return describeHolder(change);
  const until = change.expires === undefined ? '' : ` until ${change.expires}`;
  return `${describeHolder(change)}: ${describeStreams(change)}${until}`;
}

export function describeStreams({ streams }: Change): string {
  return streams.join(', ') || 'no streams';
}
