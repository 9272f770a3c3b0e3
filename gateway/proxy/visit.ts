import type { Caller } from '../core/access/caller.ts';
import type { Principal } from '../core/access/principal.ts';
import { Denial } from '../core/denial.ts';
import type { ReceivedHeaders } from '../core/headers.ts';
import type { Json } from '../core/json.ts';
import type { Rulebook, Target } from '../core/policy/rulebook.ts';
import { Rejection } from '../core/rejection.ts';
import type { Lease } from './budget.ts';
import { answerRejection } from './denial/answer.ts';
import type { Denied, Recorded } from './denial/denier.ts';
import type { Outlet } from './outlet.ts';
import type { Stages } from './stages.ts';
import type { UpstreamCall } from './transport/upstream-call.ts';

const TRACEPARENT = /^[0-9a-f]{2}-([0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}/;

/** Thrown to end a request with nothing more to say: its caller left, or its stream is to end quietly. */
export const STOPPED = Symbol('stopped');

/** Who a request comes from, and how to learn what they may do just now. */
export interface Identity extends Pick<Caller, 'issuer' | 'subject' | 'sub' | 'actor' | 'expiresAt'> {
  principal(): Promise<Principal | Denial>;
}

/** One request on its way through the gateway. One rulebook judges it throughout. */
export class Visit implements Denied {
  readonly stages: Stages;
  readonly rulebook: Rulebook;
  readonly headers: ReceivedHeaders;
  readonly outlet: Outlet;
  readonly isMcp: boolean;
  readAt = process.hrtime.bigint();
  floorMs: number;
  pendingId: Json | undefined;
  /** What was asked for, as the caller named it. */
  tool: string | undefined;
  /** The policy's name for it, if it has one. Unlike `tool`, it is never text that a caller chose. */
  ruleName: string | undefined;
  identity: Identity | undefined;
  /** The principal as it was last resolved. */
  lastPrincipal: Principal | undefined;
  recorded: Recorded[] = [];
  inspectedBytes = 0;
  /** It is a stream that would never end by itself, so a shutdown does not wait for it. */
  standing = false;
  /** It became a WebSocket, so no HTTP answer can follow. */
  switched = false;
  #call: Pick<UpstreamCall, 'abort'> | undefined;
  #stopped = false;
  #draining = false;
  readonly #leases: Lease[] = [];

  constructor(stages: Stages, rulebook: Rulebook, headers: ReceivedHeaders, outlet: Outlet, isMcp: boolean) {
    this.stages = stages;
    this.rulebook = rulebook;
    this.headers = headers;
    this.outlet = outlet;
    this.isMcp = isMcp;
    this.floorMs = rulebook.policy.floorMs;
  }

  get framing(): 'jsonrpc' | 'http' {
    return this.rulebook.policy.framing;
  }

  get traceId(): string | undefined {
    return this.header('traceparent')?.match(TRACEPARENT)?.[1];
  }

  get caller(): Denied['caller'] {
    if (!this.identity) return undefined;
    const { issuer, subject, actor } = this.identity;
    return { tenant: this.lastPrincipal?.tenant ?? subject, issuer, subject, actor };
  }

  header(name: string): string | undefined {
    return this.headers[name]?.toString();
  }

  /** Notes what the request asks for, so that any denial from here on has that tool's name and floor. */
  asksFor(name: string, targets: readonly Pick<Target, 'rule'>[]): void {
    this.ruleName = targets[0]?.rule.name;
    this.tool = this.ruleName ?? name;
    for (const { rule } of targets) this.floorMs = Math.max(this.floorMs, rule.floorMs);
  }

  /** Consults the store anew. */
  async principal(): Promise<Principal> {
    this.lastPrincipal = allowed((await this.identity?.principal()) ?? new Denial('token-missing'));
    return this.lastPrincipal;
  }

  /** The principal of a request that has been let through, as of its latest event. */
  get lastAdmitted(): Principal {
    return allowed(this.lastPrincipal ?? new Denial('token-missing'));
  }

  /** A share of the buffer budget, given back by {@link release}. Callers with no binding have one between them. */
  lease(): Lease {
    const lease = this.stages.budget.lease(this.lastPrincipal?.tenant ?? '');
    this.#leases.push(lease);
    return lease;
  }

  release(): void {
    for (const lease of this.#leases) lease.hold(0);
  }

  /** Ties an upstream call to this request, so that it ends when the request does. */
  owns(call: Pick<UpstreamCall, 'abort'>): void {
    this.#call = call;
    if (this.#stopped) call.abort(STOPPED);
  }

  stop(): void {
    this.#stopped = true;
    this.#call?.abort(STOPPED);
  }

  becomesStanding(): void {
    this.standing = true;
    if (this.#draining) this.stop();
  }

  switchesProtocol(): void {
    this.switched = true;
    this.becomesStanding();
  }

  /** The gateway is shutting down: a call may finish, but a standing stream ends. */
  drain(): void {
    this.#draining = true;
    if (this.standing) this.stop();
  }

  /** Runs the request's way, and turns whatever it throws into an answer. It never rejects. */
  async run(way: () => Promise<void>): Promise<void> {
    try {
      await way();
    } catch (thrown) {
      this.stop();
      if (this.switched) this.outlet.cut();
      await this.#refuse(thrown);
    }
  }

  async #refuse(thrown: unknown): Promise<void> {
    if (thrown instanceof Denial) return this.stages.denier.deny(this, thrown);
    if (thrown instanceof Rejection) return answerRejection(this, thrown);
    if (thrown === STOPPED) return this.outlet.state === 'events' ? this.outlet.end() : this.outlet.cut();
    this.stages.report('internal error', { stack: thrown instanceof Error ? thrown.stack : String(thrown) });
    return this.stages.denier.deny(this, new Denial('internal-error'));
  }
}

/** Gives a rule's answer, or throws its denial, which {@link Visit.run} then answers. */
export function allowed<T>(decision: T | Denial): T {
  if (decision instanceof Denial) throw decision;
  return decision;
}
