import { InputError } from '../../config/input-error.ts';
import type { Settings } from '../../config/settings.ts';
import type { Principal } from '../../core/access/principal.ts';
import type { Checked } from '../../core/answer/checked.ts';
import { Denial } from '../../core/denial.ts';
import { Json } from '../../core/json.ts';
import type { Permit } from '../../core/permit.ts';
import type { Rule } from '../../core/policy/policy.ts';
import type { Route } from '../../core/policy/route.ts';
import { Rejection } from '../../core/rejection.ts';
import type { Verdict } from '../../core/verdict.ts';
import { requiredParameters } from '../fill-route.ts';
import { type LocalGateway, routeRequest } from '../local.ts';
import { McpClient, SLACK_MS } from '../mcp/client.ts';
import { quote } from '../review/wording.ts';
import { argumentsToProbe } from './arguments.ts';

/** One of the streams that are probed, as a tenant that may read it and nothing else. */
export interface Prober {
  readonly stream: string;
  readonly principal: Principal;
  readonly gateway: LocalGateway;
}

/** What the gateway released for one call. */
export interface Released {
  readonly permit: Permit | undefined;
  readonly surface: 'body' | 'message';
  /** The body, or the data of each event. */
  readonly bodies: readonly Checked[];
  /** Why it is not the tool's result. */
  readonly failure: Denial | string | undefined;
}

/** Calls a tool on one of its plain routes. Throws an `InputError` or a `Rejection` if it cannot be called. */
export async function callRoute(
  { stream, gateway }: Prober,
  rule: Rule,
  route: Route,
  given: Json,
  timeoutMs: number,
): Promise<Released> {
  if (route.method !== 'GET' && route.method !== 'POST') {
    throw new InputError(`a ${route.method} changes something: give the tool "needs: write"`);
  }
  const required = requiredParameters(route);
  const values = filledIn(rule, stream, given, Json.of({ required }));
  // No rule of the gateway's fills in a path, so an injected argument there is the caller's to write.
  if (rule.inject && required.includes(rule.inject) && !values.has(rule.inject))
    values.set(rule.inject, Json.of(stream));

  const bodies: Checked[] = [];
  let status = 0;
  const onVerdict = (verdict: Verdict) => {
    if ('status' in verdict) status = verdict.status;
    if (verdict.body?.length) bodies.push(verdict.body);
  };
  // A feed never ends: what it sent before the time ran out is its answer.
  const signal = AbortSignal.timeout(timeoutMs + SLACK_MS);
  const { permit, refusal } = await gateway.send(routeRequest(route, rule, values), { onVerdict, signal });
  if (refusal instanceof Rejection) throw refusal;
  const text = () => excerpt(Buffer.concat(bodies.flatMap(({ chunks }) => chunks)).toString());
  const error = status < 300 ? undefined : `the upstream answered ${status} ${text()}`.trim();
  return { permit, surface: 'body', bodies, failure: refusal instanceof Denial ? refusal : error };
}

/** The same over MCP. `listed` is the server's own entry for the tool. */
export async function callTool(
  settings: Settings,
  { stream, gateway }: Prober,
  rule: Rule,
  listed: Json | undefined,
  given: Json,
): Promise<Released> {
  if (!listed) throw new InputError('the server does not list it');
  const values = filledIn(rule, stream, given, listed.get('inputSchema'));
  const params = Json.of({ name: rule.name }).with(['arguments'], Json.object(values));
  const { permit, body, json } = await McpClient.checked(settings, gateway, (client) =>
    client.request('tools/call', params),
  );
  return { permit, surface: 'message', bodies: [body], failure: errorIn(json) };
}

function filledIn(rule: Rule, stream: string, given: Json, schema: Json | undefined): Map<string, Json> {
  const { values, missing } = argumentsToProbe(rule, stream, given, schema);
  if (missing.length === 0) return values;
  throw new InputError(`it needs ${missing.map(quote).join(', ')}: give a value in the --arguments file`);
}

function errorIn(message: Json): string | undefined {
  const result = message.get('result');
  if (result?.get('resultType')?.string === 'input_required') return 'the tool asked for more input';
  if (result && result.get('isError')?.raw !== 'true') return undefined;
  const text = message.get('error', 'message') ?? result?.get('content')?.items[0]?.get('text');
  return `the tool answered with an error: ${excerpt(text?.string ?? '')}`;
}

/** The start of an upstream's error text, on one line. */
function excerpt(text: string): string {
  return text.trim().slice(0, 200).replace(/\s+/g, ' ');
}
