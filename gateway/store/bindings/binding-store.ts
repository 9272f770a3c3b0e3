import type { Grants } from '../../core/access/principal.ts';
import type { Denial } from '../../core/denial.ts';

/** The serving side of the binding store. It needs only public keys. */
export interface BindingStore {
  /**
   * The grants in force, including every row acknowledged before this call began, or a `store-unusable` denial.
   * It is called on every request and never rejects.
   */
  current(): Promise<Grants | Denial>;
  /** The last row verified; `rows` is 0 and `hash` empty while there is none. */
  head(): { readonly rows: number; readonly hash: string };
  close(): Promise<void>;
}
