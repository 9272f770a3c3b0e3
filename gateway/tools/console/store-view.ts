import type { Settings } from '../../config/settings.ts';
import type { Grants } from '../../core/access/principal.ts';
import { Denial } from '../../core/denial.ts';
import type { BindingStore } from '../../store/bindings/binding-store.ts';
import { readRows, rowsInForce } from '../../store/bindings/read-rows.ts';
import type { Row } from '../../store/bindings/row.ts';
import { adviceFor } from '../../store/ledger/describe.ts';
import { Refusal } from './guard.ts';

/** The binding store at one moment. */
export interface Snapshot {
  readonly grants: Grants;
  /** Oldest first. */
  readonly rows: readonly Row[];
  readonly inForce: readonly Row[];
}

/** The store as `serve` sees it, and the rows behind that, which are read again only after a change. */
export class StoreView {
  #last: { readonly version: number; readonly snapshot: Snapshot } | undefined;

  constructor(
    private readonly settings: Settings,
    private readonly store: BindingStore,
  ) {}

  async now(): Promise<Snapshot> {
    const grants = await this.store.current();
    if (grants instanceof Denial) throw new Refusal(503, `${grants.detail.reason}\n${adviceFor(grants.cause)}`);
    const { version } = grants;
    if (this.#last?.version !== version) {
      const rows = await readRows(this.settings);
      this.#last = { version, snapshot: { grants, rows, inForce: rowsInForce(rows) } };
    }
    return this.#last.snapshot;
  }
}
