import type { Server, ServerResponse } from 'node:http';
import { sealSecret } from '../config/keys.ts';
import type { Settings } from '../config/settings.ts';
import { Denial } from '../core/denial.ts';
import { McpMemory } from '../core/mcp/call.ts';
import type { Policy } from '../core/policy/policy.ts';
import { Principals } from '../identity/principals.ts';
import { Seals } from '../identity/seals.ts';
import { TokenVerifier } from '../identity/token-verifier.ts';
import { exchange } from '../proxy/exchange.ts';
import { HttpFrontEnd, type Listener, siteOf } from '../proxy/http/front-end.ts';
import { createListener, type Incoming, listen } from '../proxy/http/listener.ts';
import { openShared, type Shared } from '../proxy/parts.ts';
import type { BindingStore } from '../store/bindings/binding-store.ts';
import { openBindingStore } from '../store/bindings/open-store.ts';
import { LivePolicy } from './live-policy.ts';
import type { Logs } from './logs.ts';
import { Metrics } from './metrics.ts';
import { OpenRequests } from './open-requests.ts';
import { DRAINING, type Problem, type Service } from './service.ts';
import { droppedLines, readiness, type Snapshot } from './snapshots.ts';

/** Logged for a request whose caller left, or was cut off, before any answer. */
const NO_ANSWER = 499;

interface Parts extends Listener {
  readonly shared: Shared;
  readonly store: BindingStore;
  readonly policy: LivePolicy;
  readonly metrics: Metrics;
  readonly logs: Logs;
}

/** One serving process, put together. */
export class Gateway implements Service {
  readonly #server: Server<typeof Incoming>;
  readonly #requests = new OpenRequests();

  private constructor(private readonly parts: Parts) {
    this.#server = createListener(parts.settings, (request, response) => this.#handle(request, response));
  }

  /** Loads and opens everything, and listens nowhere yet. */
  static async open(settings: Settings, logs: Logs): Promise<Gateway> {
    const { report } = logs;
    const metrics = new Metrics();
    const policy = new LivePolicy(settings, (outcome) => {
      if (outcome instanceof Error) {
        metrics.reload('failed');
        report('policy not reloaded: the last good one stays in force', { problem: outcome.message });
      } else {
        metrics.reload('ok');
        metrics.expect(outcome);
        report('policy reloaded', { hash: outcome.hash });
      }
    });
    metrics.expect(policy.rulebook.policy);
    const mcp = new McpMemory(new Seals(sealSecret(settings)), settings.limits.upstreamTimeoutMs);
    const tokens = await TokenVerifier.open(settings, report);
    const store = await openBindingStore(settings);
    const shared = await openShared(settings, report, metrics);
    const [principals, site] = [new Principals(store), siteOf(settings)];
    return new Gateway({ settings, shared, tokens, store, policy, metrics, logs, principals, mcp, site });
  }

  get policy(): Policy {
    return this.parts.policy.rulebook.policy;
  }

  get storeRows(): number {
    return this.parts.store.head().rows;
  }

  async listen(): Promise<string> {
    const { settings, logs } = this.parts;
    const address = await listen(this.#server, settings.listen, 'listen');
    this.#server.on('error', ({ message }) => logs.report('a connection could not be accepted', { problem: message }));
    return `${settings.tls ? 'https' : 'http'}://${address}`;
  }

  reload(): void {
    this.parts.policy.reload();
  }

  async problems(): Promise<Problem[]> {
    if (this.#requests.draining) return [DRAINING];
    const { store, shared, tokens } = this.parts;
    const grants = await store.current();
    const byPart = [
      ['store', grants instanceof Denial ? (grants.detail.reason ?? grants.cause) : undefined],
      ['ledger', shared.ledger.problem()],
      ['keys', tokens.problem()],
    ] as const;
    return byPart.flatMap(([part, message]) => (message ? { part, message } : []));
  }

  async metrics(): Promise<Snapshot[]> {
    const { metrics, store, shared, logs } = this.parts;
    const ready = (await this.problems()).length === 0;
    const readings = {
      policy: this.policy,
      store: store.head(),
      bufferedBytes: shared.budget.held,
      openRequests: this.#requests.size,
    };
    return [[...(await metrics.snapshot(readings)), ...droppedLines(logs.dropped), ...readiness(ready)]];
  }

  async close(): Promise<void> {
    const { settings, shared, tokens, store } = this.parts;
    this.#server.close();
    await this.#requests.drain(settings.shutdownGraceMs);
    await Promise.all([shared.close(), tokens.close(), store.close()]);
  }

  async #handle(request: Incoming, response: ServerResponse): Promise<void> {
    const { shared, policy, metrics, logs } = this.parts;
    const startedAt = performance.now();
    const front = new HttpFrontEnd(this.parts, policy.rulebook, request, response);
    const { outlet, lifetime } = front;
    this.#requests.add(front);
    const closed = outlet.closed().then(() => lifetime.stop());

    const outcome = await exchange(shared, front);
    // What was held for the answer counts against the budget until the caller has taken it.
    await closed;
    lifetime.free();
    const ms = performance.now() - startedAt;
    await shared.batch.join();
    this.#requests.delete(front);
    const status = response.headersSent ? response.statusCode : NO_ANSWER;
    metrics.request(outcome, status, lifetime.standing ? undefined : ms);
    logs.request(request, outcome, status, ms);
  }
}
