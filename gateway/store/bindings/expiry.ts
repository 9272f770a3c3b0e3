import { z } from 'zod';

const UNIT_MS: Readonly<Record<string, number>> = { s: 1e3, m: 60e3, h: 3600e3, d: 86_400e3, w: 604_800e3 };
const DURATION = /^(\d+)([smhdw])$/;
const LAST_MOMENT = Date.parse('9999-12-31T23:59:59.999Z');

// A time with no zone is left out: it means another moment on each machine.
const moment = z.union([
  z.iso.date(),
  z.iso.datetime({ offset: true }),
  z.iso.datetime({ offset: true, precision: -1 }),
]);

export function isDuration(text: string): boolean {
  return DURATION.test(text);
}

/** Reads a date (its start, in UTC), a time with a zone, or a duration from `now`. Gives it in UTC, if it is one. */
export function parseExpiry(text: string, now: number): string | undefined {
  const [, count, unit = ''] = DURATION.exec(text) ?? [];
  const at = moment.safeParse(text).success ? Date.parse(text) : now + Number(count) * Number(UNIT_MS[unit]);
  return at <= LAST_MOMENT ? new Date(at).toISOString() : undefined;
}
