import type { BindingStore } from '../bindings/binding-store.ts';
import { readRows, rowsInForce } from '../bindings/read-rows.ts';
import type { Row } from '../bindings/row.ts';
import type { Settings } from '../config/settings.ts';
import { adviceFor } from '../ledger/describe.ts';
import { Denial } from '../rules/denial.ts';
import type { Grants } from '../rules/grants.ts';
import { type Grant, parseGrant } from '../rules/names.ts';
import { Refusal } from './refusal.ts';

/** The binding store at one moment. */
export interface Snapshot {
  readonly grants: Grants;
  /** Oldest first. */
  readonly rows: readonly Row[];
  readonly inForce: readonly Row[];
}

/** The store as `serve` sees it, and the rows behind that, which are read again only after a change. */
export class StoreView {
  readonly #settings: Settings;
  readonly #store: BindingStore;
  #last: { readonly version: number; readonly snapshot: Snapshot } | undefined;

  constructor(settings: Settings, store: BindingStore) {
    this.#settings = settings;
    this.#store = store;
  }

  async now(): Promise<Snapshot> {
    const grants = await this.#store.current();
    if (grants instanceof Denial) throw new Refusal(503, `${grants.detail.reason}\n${adviceFor(grants.cause)}`);
    const { version } = grants;
    if (this.#last?.version !== version) {
      const rows = await readRows(this.#settings);
      this.#last = { version, snapshot: { grants, rows, inForce: rowsInForce(rows) } };
    }
    return this.#last.snapshot;
  }
}

export function grantsOf({ streams }: Row): Grant[] {
  return streams.map(parseGrant).filter((grant) => 'name' in grant);
}
