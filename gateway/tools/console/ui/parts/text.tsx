import { printable } from '../../../../config/input-error.ts';

/** Text of several lines, with the characters that would hide or reorder it spelled out. */
export function visible(text: string): string {
  return text.replace(/[^\n\t]+/g, printable);
}

/** A name with its unseen spaces spelled out too, so that "fleet_show " cannot pass for "fleet_show". */
export function spelled(name: string): string {
  return printable(name).replace(/^ | $|(?<= ) |(?! )\p{Zs}/gu, (space) => `\\u{${space.charCodeAt(0).toString(16)}}`);
}

/** A name that an outsider may have chosen. */
export function Name({ children }: { children: string }) {
  return <bdi class="name">{spelled(children)}</bdi>;
}

export function counted(count: number, noun: string): string {
  return `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;
}

/** Times are in UTC, as they are in the ledger and the access log. */
export function utc(at: string | number): string {
  return new Date(at).toISOString().slice(0, 19).replace('T', ' ');
}

export function Time({ at }: { at: string }) {
  return (
    <time dateTime={at} title={at}>
      {utc(at)}
    </time>
  );
}
