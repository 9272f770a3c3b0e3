import { RoleGrants } from '../../core/access/graph.ts';
import type { Grant } from '../../core/access/names.ts';
import { type Principal, tenantPrincipal } from '../../core/access/principal.ts';
import { Inspected } from '../../core/answer/inspected.ts';
import { inspectionOf } from '../../core/answer/inspection.ts';
import { hideNotFound } from '../../core/answer/not-found.ts';
import { Denial } from '../../core/denial.ts';
import { Json } from '../../core/json.ts';
import type { Policy } from '../../core/policy/policy.ts';
import { Rulebook } from '../../core/policy/rulebook.ts';
import { jsonArguments } from '../../core/request/arguments.ts';
import { authorize } from '../../core/request/authorize.ts';
import { allowed } from '../../proxy/visit.ts';

/** A policy is judged without the settings, so under the default `limits.depth`. */
const MAX_DEPTH = 512;

export interface DryRun {
  readonly policy: Policy;
  readonly classes: readonly string[];
  readonly grants: readonly Grant[];
  readonly tool: string;
  readonly argumentsJson: string;
  /** The tool's payload, if the answer is to be judged too. */
  readonly responseJson?: string | undefined;
}

/** The principal of a tenant with these classes and this binding. Throws its denial, if it would have none. */
export function imaginedPrincipal(policy: Policy, classes: readonly string[], grants: readonly Grant[]): Principal {
  const caller = { issuer: '', subject: '', classes, scopePrefix: undefined };
  const store = { version: 0, roles: new RoleGrants(), binding: () => ({ tenant: '', grants }) };
  return allowed(tenantPrincipal(caller, [], policy, store));
}

/** Judges an imagined call by the code that judges real ones. Gives nothing if it is allowed. */
export async function dryRun({
  policy,
  classes,
  grants,
  tool,
  argumentsJson,
  responseJson,
}: DryRun): Promise<Denial | undefined> {
  const rulebook = new Rulebook(policy, MAX_DEPTH);
  const body = Json.parse(argumentsJson, MAX_DEPTH);
  if ('problem' in body) return new Denial('argument-not-allowed', { reason: `the arguments' JSON ${body.problem}` });
  try {
    const principal = imaginedPrincipal(policy, classes, grants);
    const call = { targets: rulebook.named('tool', tool), arguments: jsonArguments(body), carrier: 'json' } as const;
    const permit = allowed(authorize(rulebook, principal, call));
    if (responseJson === undefined) return undefined;
    const inspection = inspectionOf(rulebook, principal, permit, 'body');
    hideNotFound(await Inspected.json([Buffer.from(responseJson)], inspection), inspection);
    return undefined;
  } catch (thrown) {
    if (thrown instanceof Denial) return thrown;
    throw thrown;
  }
}
