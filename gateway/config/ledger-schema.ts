import { z } from 'zod';
import { checkedText } from './fields.ts';

const HOUR_MS = 3_600_000;
const UNIT_MS: Readonly<Record<string, number>> = { h: HOUR_MS, d: 24 * HOUR_MS, w: 7 * 24 * HOUR_MS };
/** No `m`: someone who meant months would lose all but minutes. */
const AGE = /^(\d{1,6})([hdw])$/;
/** No prune touches rows younger than this. */
const SHORTEST_MS = 2 * HOUR_MS;

export interface LedgerSettings {
  /** How long `serve` keeps rows. Where absent, for ever. */
  readonly keepMs: number | undefined;
}

function ageMs(text: string): number {
  const [, count, unit = ''] = AGE.exec(text) ?? [];
  return Number(count) * Number(UNIT_MS[unit]);
}

export const ledger = z.strictObject({
  keep: checkedText((text) =>
    ageMs(text) >= SHORTEST_MS ? undefined : 'write it in hours, days or weeks, such as 12h, 90d or 52w: at least 2h',
  )
    .optional()
    .describe('How long "serve" keeps rows, such as 90d. Default: for ever.'),
});

export function ledgerSettings({ keep }: z.output<typeof ledger>): LedgerSettings {
  return { keepMs: keep === undefined ? undefined : ageMs(keep) };
}
