import type { Duplex } from 'node:stream';
import type { Principal } from '../core/access/principal.ts';
import type { Asked, Call } from '../core/call.ts';
import { Denial } from '../core/denial.ts';
import type { ReceivedHeaders } from '../core/headers.ts';
import type { Rulebook } from '../core/policy/rulebook.ts';
import type { EventVerdict, Verdict } from '../core/verdict.ts';
import type { Work } from '../core/work.ts';
import type { Identity } from '../identity/principals.ts';
import type { LedgerEntry } from '../store/ledger/ledger.ts';
import type { Recorded } from './denial/denier.ts';
import type { Lifetime } from './lifetime.ts';

const TRACEPARENT = /^[0-9a-f]{2}-([0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}/;

/** Where one request comes from, and where its answer goes. */
export interface FrontEnd {
  readonly rulebook: Rulebook;
  readonly headers: ReceivedHeaders;
  readonly isMcp: boolean;
  readonly outlet: Outlet;
  readonly lifetime: Lifetime;
  /** When the request's last byte was read, on the `hrtime` clock. A denial's floor counts from there. */
  readonly readAt: bigint;
  /** The caller's own connection, if it asks for a WebSocket. */
  readonly socket?: Duplex | undefined;
  identify(): Promise<Identity>;
  read(identity: Identity): Promise<Call>;
}

/** The way back to the caller. It carries verdicts and nothing else. */
export interface Outlet {
  readonly state: 'waiting' | 'events' | 'bytes' | 'done';
  /** Does ahead, and in steps, whatever would make a large event's release long. */
  prepare?(event: EventVerdict): Work<void>;
  release(verdict: Verdict): void;
  /** Pending while the caller is slow to read. */
  drained(): Promise<void> | undefined;
  end(): void;
  /** Breaks off, so that the caller cannot take what it has for a whole answer. */
  cut(): void;
}

/** Who asked for what, as the ledger and the log say it. */
export interface Account extends Asked, Pick<LedgerEntry, 'caller' | 'traceId'> {
  /** The label of its binding, if it has one. Unlike a subject, that is never text that an outsider chose. */
  readonly tenant?: string | undefined;
}

/** How an exchange ended. */
export interface Outcome extends Account {
  /** Its last row in the ledger. */
  readonly recorded: Recorded | undefined;
  /** What was thrown, if anything was. */
  readonly refusal?: unknown;
}

export function accountOf({ headers }: FrontEnd, identity?: Identity, call?: Asked, who?: Principal | Denial): Account {
  const token = identity?.caller;
  const tenant = who instanceof Denial ? undefined : who?.tenant;
  return {
    tool: call?.tool,
    ruleName: call?.ruleName,
    floorMs: call?.floorMs,
    tenant,
    caller: token && {
      tenant: tenant ?? token.subject,
      issuer: token.issuer,
      subject: token.subject,
      actor: token.actor,
    },
    traceId: headers.traceparent?.toString().match(TRACEPARENT)?.[1],
  };
}
