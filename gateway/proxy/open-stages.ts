import { metadataUrl } from '../config/metadata-url.ts';
import type { Settings } from '../config/settings.ts';
import { HeaderAllowlist } from '../core/headers.ts';
import type { Ledger } from '../store/ledger/ledger.ts';
import { openLedger } from '../store/ledger/open-ledger.ts';
import { BufferBudget } from './budget.ts';
import { Denier } from './denial/denier.ts';
import { Floor } from './denial/floor.ts';
import type { Report, Stages } from './stages.ts';
import { Upstream } from './transport/upstream.ts';
import { Turns } from './turns.ts';

export interface OpenStages extends Stages {
  readonly ledger: Pick<Ledger, 'problem'>;
  /** Syncs the ledger, and drops the upstream's connections. */
  close(): Promise<void>;
}

export async function openStages(settings: Settings, report: Report): Promise<OpenStages> {
  const upstream = new Upstream(settings);
  const ledger = await openLedger(settings, report);
  const floor = await Floor.start();
  return {
    settings,
    report,
    upstream,
    ledger,
    turns: new Turns(),
    allowlist: new HeaderAllowlist(settings.forwardHeaders),
    budget: new BufferBudget(settings.limits.bufferedBytes),
    denier: new Denier(ledger, floor, metadataUrl(settings).href),
    async close() {
      await Promise.all([ledger.close(), upstream.close(), floor.close()]);
    },
  };
}
