import { z } from 'zod';
import { InputError } from '../../../config/input-error.ts';
import { ADVICE, Denial } from '../../../core/denial.ts';
import { Json } from '../../../core/json.ts';
import { Rejection } from '../../../core/rejection.ts';
import { UpstreamFailure } from '../../../proxy/transport/failure.ts';
import type { CallResult, Finding } from '../api.ts';
import { parseInput, Refusal } from '../refusal.ts';
import { callTool } from './over-mcp.ts';
import { callRoute } from './over-route.ts';
import type { Session } from './session.ts';
import { Transcript } from './transcript.ts';

const callRequest = z.object({ tool: z.string(), route: z.string().optional(), arguments: z.string().default('{}') });

/** Calls a read tool as the operator. An answer that `serve` would refuse is not shown here either. */
export async function tryCall(session: Session, input: unknown): Promise<CallResult> {
  const { policy, maxDepth } = session.rulebook;
  const asked = parseInput(callRequest, input);
  const rule = policy.tools.get(asked.tool);
  if (rule?.needs !== 'read') throw new Refusal(403, 'The console calls only the read tools that the policy names.');
  const over = policy.routes.find((each) => each.rule === rule && each.route.text === asked.route)?.route;
  if (asked.route !== undefined && over?.method !== 'GET') {
    throw new Refusal(403, "The console calls only a tool's own GET routes.");
  }
  const given = Json.parse(asked.arguments, maxDepth);
  if ('problem' in given) throw new Refusal(400, `The text of the arguments ${given.problem}.`);
  if (!given.isObject) throw new Refusal(400, 'Write the arguments as a JSON object, such as {"slug": "alpha"}.');

  const transcript = new Transcript();
  try {
    await (over ? callRoute(session, over, given, transcript) : callTool(session, rule.name, given, transcript));
  } catch (thrown) {
    return withheld(thrown instanceof InputError ? new UpstreamFailure(502, thrown.message) : thrown, transcript);
  }
  const { sent, shown: answer, shadowed, opaque } = transcript;
  if (shadowed) return { verdict: 'shadowed', finding: findingOf(shadowed), sent, answer };
  if (session.principal.slice.coversEverything('read')) return { verdict: 'unrestricted', sent, answer };
  return { verdict: opaque ? 'opaque' : 'passed', sent, answer };
}

function withheld(thrown: unknown, { sent }: Transcript): CallResult {
  if (thrown instanceof Rejection) throw new Refusal(thrown.status, thrown.message);
  if (!(thrown instanceof Denial)) throw thrown;
  const verdict = thrown instanceof UpstreamFailure ? 'failed' : sent ? 'refused' : 'denied';
  return { verdict, finding: findingOf(thrown), sent };
}

function findingOf({ cause, detail }: Denial): Finding {
  return { cause, detail: { ...detail }, advice: ADVICE[cause] };
}
