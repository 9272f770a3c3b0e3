import type { Server, ServerResponse } from 'node:http';
import { sealSecret } from '../config/keys.ts';
import type { Settings } from '../config/settings.ts';
import { Denial } from '../core/denial.ts';
import { McpEndpoint } from '../core/mcp/endpoint.ts';
import type { Policy } from '../core/policy/policy.ts';
import { Rejection } from '../core/rejection.ts';
import { Seals } from '../identity/seals.ts';
import { TokenVerifier } from '../identity/token-verifier.ts';
import { Door } from '../proxy/http/door.ts';
import { HttpOutlet } from '../proxy/http/http-outlet.ts';
import { createListener, listen, type Request } from '../proxy/http/listener.ts';
import { readTarget } from '../proxy/http/request-target.ts';
import { type OpenStages, openStages } from '../proxy/open-stages.ts';
import { Principals } from '../proxy/principals.ts';
import { Visit } from '../proxy/visit.ts';
import type { BindingStore } from '../store/bindings/binding-store.ts';
import { openBindingStore } from '../store/bindings/open-store.ts';
import { LivePolicy } from './live-policy.ts';
import type { Logs } from './logs.ts';
import { Metrics } from './metrics.ts';
import { OpenVisits } from './open-visits.ts';
import { DRAINING, type Service } from './service.ts';
import { droppedLines, readiness, type Snapshot } from './snapshots.ts';

/** Logged for a request whose caller left, or was cut off, before any answer. */
const NO_ANSWER = 499;

interface Parts {
  readonly stages: OpenStages;
  readonly tokens: TokenVerifier;
  readonly store: BindingStore;
  readonly policy: LivePolicy;
  readonly metrics: Metrics;
  readonly logs: Logs;
  readonly door: Door;
}

/** One serving process, put together. */
export class Gateway implements Service {
  readonly #parts: Parts;
  readonly #server: Server<typeof Request>;
  readonly #visits = new OpenVisits();

  private constructor(parts: Parts) {
    this.#parts = parts;
    this.#server = createListener(parts.stages.settings, (request, response) => this.#handle(request, response));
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
    const mcp = new McpEndpoint(settings, new Seals(sealSecret(settings)));
    const tokens = await TokenVerifier.open(settings, report);
    const store = await openBindingStore(settings);
    const stages = await openStages(settings, report);
    const door = new Door(settings, tokens, new Principals(store), mcp);
    return new Gateway({ stages, tokens, store, policy, metrics, logs, door });
  }

  get policy(): Policy {
    return this.#parts.policy.rulebook.policy;
  }

  get storeRows(): number {
    return this.#parts.store.head().rows;
  }

  async listen(): Promise<string> {
    const { settings, report } = this.#parts.stages;
    const address = await listen(this.#server, settings.listen, 'listen');
    this.#server.on('error', ({ message }) => report('a connection could not be accepted', { problem: message }));
    return `${settings.tls ? 'https' : 'http'}://${address}`;
  }

  reload(): void {
    this.#parts.policy.reload();
  }

  async problems(): ReturnType<Service['problems']> {
    if (this.#visits.draining) return [DRAINING];
    const { store, stages, tokens } = this.#parts;
    const grants = await store.current();
    const byPart = [
      ['store', grants instanceof Denial ? (grants.detail.reason ?? grants.cause) : undefined],
      ['ledger', stages.ledger.problem()],
      ['keys', tokens.problem()],
    ] as const;
    return byPart.flatMap(([part, message]) => (message ? { part, message } : []));
  }

  async metrics(): Promise<Snapshot[]> {
    const { metrics, store, stages, logs } = this.#parts;
    const ready = (await this.problems()).length === 0;
    const readings = { policy: this.policy, store: store.head(), bufferedBytes: stages.budget.held };
    return [
      [...(await metrics.snapshot(readings, this.#visits.all)), ...droppedLines(logs.dropped), ...readiness(ready)],
    ];
  }

  async close(): Promise<void> {
    const { stages, tokens, store } = this.#parts;
    this.#server.close();
    await this.#visits.drain(stages.settings.shutdownGraceMs);
    await Promise.all([stages.close(), tokens.close(), store.close()]);
  }

  async #handle(request: Request, response: ServerResponse): Promise<void> {
    const { stages, policy, door, metrics, logs } = this.#parts;
    const startedAt = performance.now();
    const { rulebook } = policy;
    const target = readTarget(request.url ?? '');
    const isMcp = !(target instanceof Rejection) && target.path === rulebook.policy.mcpPath;
    const outlet = new HttpOutlet(response, stages.settings.limits.requestTimeoutMs);
    const visit = new Visit(stages, rulebook, request.headers, outlet, isMcp);
    this.#visits.add(visit, outlet);
    const closed = outlet.closed().then(() => visit.stop());

    await visit.run(() => door.serve(visit, { request, response, outlet, target }));
    // What was held for the answer counts against the budget until the caller has taken it.
    await closed;
    visit.release();
    const ms = performance.now() - startedAt;
    await stages.turns.next();
    this.#visits.delete(visit);
    const status = visit.switched ? 101 : response.headersSent ? response.statusCode : NO_ANSWER;
    metrics.request(visit, status, ms);
    logs.request(request, visit, status, ms);
  }
}
