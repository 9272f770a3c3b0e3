import type { Settings } from '../config/settings.ts';
import type { Denier } from '../denial/denier.ts';
import type { BufferBudget } from '../inspect/budget.ts';
import type { HeaderAllowlist } from '../upstream/headers.ts';
import type { Upstream } from '../upstream/upstream.ts';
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
