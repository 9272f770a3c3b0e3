import type { Settings } from '../config/settings.ts';
import type { HeaderAllowlist } from '../core/headers.ts';
import type { BufferBudget } from './budget.ts';
import type { Denier } from './denial/denier.ts';
import type { Upstream } from './transport/upstream.ts';
import type { Turns } from './turns.ts';

/** Writes one line for the operator. It is never given a token or a payload. */
export type Report = (message: string, fields: object) => void;

/** What every request shares, whoever the caller is and whichever front end it came through. */
export interface Stages {
  readonly settings: Settings;
  readonly upstream: Upstream;
  readonly allowlist: HeaderAllowlist;
  readonly budget: BufferBudget;
  readonly denier: Pick<Denier, 'deny' | 'shadow'>;
  readonly turns: Turns;
  readonly report: Report;
}
