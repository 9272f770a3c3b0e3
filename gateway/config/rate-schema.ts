import { z } from 'zod';
import type { Rate } from '../core/policy/policy.ts';
import { text } from './fields.ts';

const SECONDS = { s: 1, m: 60, h: 3600 };
const ADVICE = 'write it as a count for each second, minute or hour, such as 10/s, 600/m or 5000/h';

export const rate = z.string(ADVICE).regex(/^[1-9]\d{0,8} ?\/ ?[smhSMH]$/, ADVICE);

export function rateOf(written: string | undefined): Rate | undefined {
  const [count, unit] = written?.toLowerCase().split(/ ?\/ ?/) ?? [];
  return unit === undefined ? undefined : { count: Number(count), seconds: SECONDS[unit as keyof typeof SECONDS] };
}

const limits = {
  calls: rate.optional().describe('Requests of every kind.'),
  denials: rate.optional().describe('Past it, all its requests wait: the brake on a caller who guesses.'),
  concurrent: z.int().min(1).optional().describe('Calls in progress at once.'),
};

export const rates = z.strictObject({
  ...limits,
  tenants: z.record(text, z.strictObject(limits)).default({}).describe('Other values for some tenants, by label.'),
});

export interface TenantLimits {
  readonly calls: Rate | undefined;
  readonly denials: Rate | undefined;
  readonly concurrent: number | undefined;
}

export interface RateSettings extends TenantLimits {
  /** Each with the general values where it gives none. */
  readonly tenants: ReadonlyMap<string, TenantLimits>;
}

export function rateSettings({ tenants, ...general }: z.output<typeof rates>): RateSettings {
  const limitsOf = (own: typeof general) => {
    const { calls, denials, concurrent } = { ...general, ...own };
    return { calls: rateOf(calls), denials: rateOf(denials), concurrent };
  };
  return { ...limitsOf({}), tenants: new Map(Object.entries(tenants).map(([label, own]) => [label, limitsOf(own)])) };
}
