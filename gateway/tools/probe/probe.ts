import { InputError } from '../../config/input-error.ts';
import type { Settings } from '../../config/settings.ts';
import { Denial } from '../../core/denial.ts';
import { Json } from '../../core/json.ts';
import type { Policy, Rule } from '../../core/policy/policy.ts';
import { Rulebook } from '../../core/policy/rulebook.ts';
import { Upstream } from '../../proxy/transport/upstream.ts';
import { imaginedPrincipal } from '../review/dry-run.ts';
import type { GivenArguments } from './arguments.ts';
import { examine } from './examine.ts';
import { McpWays } from './mcp-way.ts';
import { type Attempt, describeFailure, type Result, resultOf } from './result.ts';
import { routeWay } from './route-way.ts';
import type { Prober, Way } from './way.ts';

const WRITES = 'the server says that it is not read-only: give it "needs: write"';

export interface ProbeOptions {
  readonly settings: Settings;
  readonly policy: Policy;
  /** Two or more names, none of which covers another. */
  readonly streams: readonly string[];
  readonly tools: readonly Rule[];
  readonly given: GivenArguments;
  onProgress(line: string): void;
}

export interface Report {
  readonly streams: readonly string[];
  readonly results: readonly Result[];
  /** The tools that need more than `read`. They are never called. */
  readonly skipped: readonly string[];
  /** Why only plain routes were called. */
  readonly no_mcp: string | undefined;
}

/** Calls each read tool, every way that it is offered, as a tenant of each stream would through the gateway. */
export async function probe({ settings, policy, streams, tools, given, onProgress }: ProbeOptions): Promise<Report> {
  const rulebook = new Rulebook(policy, settings.limits.depth);
  const probers = streams.map((stream) => ({
    stream,
    principal: imaginedPrincipal(policy, policy.classes, [{ name: stream, capability: 'read' }]),
  }));
  const isProbed = (name: string) => probers.some(({ principal }) => principal.slice.covers(name, 'read'));
  const mcp = new McpWays(rulebook);
  const upstream = new Upstream(settings);

  function waysTo(rule: Rule): Way[] {
    const routes = policy.routes
      .filter((each) => each.rule === rule && each.route.method !== 'HEAD')
      .map(({ route }) => routeWay({ settings, rulebook, upstream }, rule, route));
    return mcp.lists(rule) || routes.length === 0 ? [mcp.way(rule), ...routes] : routes;
  }

  async function attempt(rule: Rule, way: Way, prober: Prober, values: Json): Promise<Attempt> {
    try {
      if (mcp.saysItWrites(rule)) throw new InputError(WRITES);
      return { prober, ...(await examine(rulebook, prober, await way.call(prober, values), isProbed)) };
    } catch (thrown) {
      if (!(thrown instanceof Denial || thrown instanceof InputError)) throw thrown;
      return { prober, own: new Set(), violations: [], sightings: [], failure: asFailure(thrown) };
    }
  }

  try {
    onProgress(`Asking ${settings.upstream.url} for its MCP tools`);
    for (const prober of probers) await mcp.open(settings, prober);
    const plan = tools
      .filter(({ needs }) => needs === 'read')
      .flatMap((rule) => waysTo(rule).map((way) => ({ rule, way })));
    const results: Result[] = [];
    for (const { rule, way } of plan) {
      onProgress(`[${results.length + 1}/${plan.length}] ${rule.name} (${way.via})`);
      const attempts: Attempt[] = [];
      for (const values of given.get(rule.name) ?? [Json.of({})]) {
        for (const prober of probers) attempts.push(await attempt(rule, way, prober, values));
      }
      results.push(resultOf(rule.name, way.via, attempts));
    }
    const skipped = tools.flatMap(({ name, needs }) => (needs === 'read' ? [] : name));
    return { streams, results, skipped, no_mcp: mcp.failure && describeFailure(asFailure(mcp.failure)) };
  } finally {
    await Promise.all([mcp.close(), upstream.close()]);
  }
}

function asFailure(thrown: Denial | InputError): Denial | string {
  return thrown instanceof Denial ? thrown : thrown.message;
}
