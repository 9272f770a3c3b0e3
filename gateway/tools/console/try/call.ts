import { z } from 'zod';
import type { Principal } from '../../../core/access/principal.ts';
import type { Checked } from '../../../core/answer/checked.ts';
import { ADVICE, Denial, Rejection, UpstreamFailure } from '../../../core/denial.ts';
import { Json } from '../../../core/json.ts';
import type { Permit } from '../../../core/permit.ts';
import type { Rule } from '../../../core/policy/policy.ts';
import type { Route } from '../../../core/policy/route.ts';
import type { Verdict } from '../../../core/verdict.ts';
import { openSecrets } from '../../../identity/secrets.ts';
import { openTransport } from '../../../proxy/transport/open.ts';
import { type Exchanged, LocalGateway, routeRequest, trialParts } from '../../local.ts';
import { McpClient, McpFailure } from '../../mcp/client.ts';
import { dryRun } from '../../review/dry-run.ts';
import type { CallResult, Finding, Sent } from '../api.ts';
import { parseInput, Refusal } from '../guard.ts';
import type { Session } from './session.ts';

const SHOWN_BYTES = 256 * 1024;
/** How long an answer that comes in parts is listened to. It may never end. */
const LISTEN_MS = 3000;

const callRequest = z.object({ tool: z.string(), route: z.string().optional(), arguments: z.string().default('{}') });

interface Tried extends Partial<Exchanged> {
  /** The body, or the data of each event. */
  readonly bodies?: readonly Checked[];
  readonly isStream?: boolean;
  readonly cut?: boolean;
}

/** Calls a read tool as the operator. An answer that `serve` would refuse is not shown here either. */
export async function tryCall(session: Session, input: unknown): Promise<CallResult> {
  const { settings, rulebook, principal } = session;
  const asked = parseInput(callRequest, input);
  const rule = rulebook.policy.tools.get(asked.tool);
  if (rule?.needs !== 'read') throw new Refusal(403, 'The console calls only the read tools that the policy names.');
  const route = rulebook.policy.routes.find((each) => each.rule === rule && each.route.text === asked.route)?.route;
  if (asked.route !== undefined && route?.method !== 'GET') {
    throw new Refusal(403, "The console calls only a tool's own GET routes.");
  }
  const given = Json.parse(asked.arguments, rulebook.maxDepth);
  if ('problem' in given) throw new Refusal(400, `The text of the arguments ${given.problem}.`);
  if (!given.isObject) throw new Refusal(400, 'Write the arguments as a JSON object, such as {"slug": "alpha"}.');

  const transport = openTransport(settings);
  const parts = trialParts(transport, settings.limits, openSecrets(settings));
  const gateway = new LocalGateway(parts, rulebook, async () => principal);
  const trying = route ? overRoute(gateway, route, rule, given) : overMcp(session, gateway, rule, given);
  const tried = await trying.catch((refusal): Tried => ({ refusal })).finally(() => transport.close());
  return resultOf(tried, principal);
}

async function overRoute(gateway: LocalGateway, route: Route, rule: Rule, given: Json): Promise<Tried> {
  const request = routeRequest(route, rule, given.members);
  const writer = gateway.rulebook.route('GET', request.path).find((target) => target.rule.needs !== 'read')?.rule;
  if (writer) throw new Refusal(403, `That path is also a route of ${writer.name}, which is not a read tool.`);
  const enough = new AbortController();
  const bodies: Checked[] = [];
  let [bytes, isStream] = [0, false];
  const onVerdict = (verdict: Verdict) => {
    isStream ||= verdict.kind === 'events';
    if ('status' in verdict && !verdict.body) setTimeout(() => enough.abort(), LISTEN_MS).unref();
    if (verdict.body?.length) bodies.push(verdict.body);
    bytes += verdict.body?.length ?? 0;
    if (bytes > SHOWN_BYTES) enough.abort();
  };
  const exchanged = await gateway.send(request, { onVerdict, signal: enough.signal });
  return { ...exchanged, bodies, isStream, cut: enough.signal.aborted };
}

async function overMcp(session: Session, gateway: LocalGateway, { name }: Rule, given: Json): Promise<Tried> {
  // No session is opened for a call that is denied.
  const { permit, denial, lookups } = await dryRun({ ...session, tool: name, given });
  if (!permit && lookups.length === 0) throw denial;
  const params = Json.of({ name }).with(['arguments'], given);
  return McpClient.checked(session.settings, gateway, (client) => client.request('tools/call', params)).then(
    (response) => ({ ...response, bodies: [response.body] }),
    (thrown) => {
      if (!(thrown instanceof McpFailure)) throw thrown;
      return { permit: thrown.reply?.permit, refusal: thrown.denial ?? new UpstreamFailure(502, thrown.message) };
    },
  );
}

function resultOf(
  { permit, refusal, violation, status = 0, bodies = [], isStream, cut }: Tried,
  principal: Principal,
): CallResult {
  const sent = permit && sentBy(permit);
  if (refusal instanceof Rejection) throw new Refusal(refusal.status, refusal.message);
  if (refusal instanceof Denial) {
    const verdict = refusal instanceof UpstreamFailure ? 'failed' : sent ? 'refused' : 'denied';
    return { verdict, finding: findingOf(refusal), sent };
  }
  if (refusal instanceof Error) throw refusal;
  const all = Buffer.concat(bodies.flatMap(({ chunks }) => (isStream ? [...chunks, Buffer.from('\n')] : chunks)));
  const bytes = bodies.reduce((sum, { length }) => sum + length, 0);
  const answer = { status, text: all.toString('utf8', 0, SHOWN_BYTES), bytes, cut: cut || bytes > SHOWN_BYTES };
  if (violation) return { verdict: 'shadowed', finding: findingOf(violation), sent, answer };
  if (principal.slice.coversEverything('read')) return { verdict: 'unrestricted', sent, answer };
  return { verdict: bodies.every(({ isJson }) => isJson) ? 'passed' : 'opaque', sent, answer };
}

function sentBy({ request: { method, path, body }, decision }: Permit): Sent {
  const message = body === undefined ? undefined : Json.ofChecked(body.toString());
  const request = `${method} ${path}${message ? ` (${message.get('method')?.string})` : ''}`;
  return { request, headers: [...decision.headers], body: message?.get('params')?.raw };
}

function findingOf({ cause, detail }: Denial): Finding {
  return { cause, detail: { ...detail }, advice: ADVICE[cause] };
}
