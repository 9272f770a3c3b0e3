import type { Settings } from '../config/settings.ts';
import { Denial } from '../core/denial.ts';
import type { TokenVerifier } from '../identity/token-verifier.ts';
import type { BindingStore } from '../store/bindings/binding-store.ts';
import type { Ledger } from '../store/ledger/ledger.ts';
import type { Retention } from '../store/ledger/retention.ts';
import type { Served } from './server.ts';
import { type Problem, problemText } from './service.ts';

interface Watched {
  readonly settings: Settings;
  readonly servers: readonly Served[];
  readonly shared: { readonly ledger: Ledger };
  readonly tokens: TokenVerifier;
  readonly store: BindingStore;
  readonly retention: Retention;
}

/** What is wrong in one process. Whatever leaves some callers served, and is no better on another replica, only degrades it. */
export async function problemsOf({ settings, servers, shared, tokens, store, retention }: Watched): Promise<Problem[]> {
  const problems: Problem[] = [];
  const note = (part: Problem['part'], message: string | undefined, degraded: boolean) => {
    if (message) problems.push({ part, message, degraded });
  };

  const grants = await store.current();
  const away = store.away?.();
  if (grants instanceof Denial) note('store', grants.detail.reason ?? grants.cause, false);
  else note('store', away && `the last bindings verified serve for "store.max_stale_ms". ${away}`, true);
  // Replicas share a database, so they would all go at once. A disk is this one's own.
  note('ledger', shared.ledger.problem(), settings.store !== undefined);
  note('keys', tokens.problem(), tokens.hasKeys());
  note('keys', tokens.warning(), true);
  for (const { settings, policy } of servers) {
    const effect = policy.rulebook ? 'keeps its last good policy' : 'has no policy, and answers 503';
    note('policy', policy.problem && `${settings.path ?? 'the server'} ${effect}: ${policy.problem.message}`, true);
  }
  note('retention', retention.problem(), true);
  return problems;
}

export function isReady(problems: readonly Problem[]): boolean {
  return problems.every(({ degraded }) => degraded);
}

/** The problems of several workers, each once. One that takes any worker out of service stays that grave. */
export function joinProblems(problems: readonly Problem[]): Problem[] {
  const byText = new Map<string, Problem>();
  for (const problem of problems) {
    if (byText.get(problemText(problem))?.degraded ?? true) byText.set(problemText(problem), problem);
  }
  return [...byText.values()];
}

/** `/readyz`: a line for each problem, the gravest first. */
export function readinessPage(problems: readonly Problem[]): [status: number, body: string] {
  if (problems.length === 0) return [200, 'ready\n'];
  const lines = problems
    .toSorted((a, b) => Number(a.degraded) - Number(b.degraded))
    .map((problem) => `${problemText(problem).replace(/\s*[\r\n]\s*/g, ' ')}\n`)
    .join('');
  return isReady(problems) ? [200, `ready, but degraded\n${lines}`] : [503, lines];
}
