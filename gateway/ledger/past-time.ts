import { z } from 'zod';

const UNIT_MS: Readonly<Record<string, number>> = { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000, w: 604_800_000 };
const instant = z.union([
  z.iso.date(),
  z.iso.datetime({ offset: true }),
  z.iso.datetime({ offset: true, precision: -1 }),
]);

/** Reads an age (`90d`), a day in UTC or a time with its zone. A time without a zone is ambiguous, so it is nothing. */
export function parsePastTime(text: string, now: number): number | undefined {
  const [, amount, unit = ''] = /^(\d+) ?([smhdw])$/.exec(text.trim()) ?? [];
  if (amount !== undefined) return Math.max(0, now - Number(amount) * (UNIT_MS[unit] ?? 0));
  const written = text.trim().toUpperCase().replace(' ', 'T');
  return instant.safeParse(written).success ? Date.parse(written) : undefined;
}
