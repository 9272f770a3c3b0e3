import type { RoleGrants } from './graph.ts';
import type { Grant } from './names.ts';

export interface Binding {
  /** The label of the subject's ledger rows. */
  readonly tenant: string;
  readonly grants: readonly Grant[];
}

/** The bindings and role grants in force at one moment: nothing revoked, nothing expired. */
export interface Grants {
  /** Changes whenever an answer of this object may have: a row was added, or one expired. */
  readonly version: number;
  readonly roles: RoleGrants;
  binding(issuer: string, subject: string): Binding | undefined;
}
