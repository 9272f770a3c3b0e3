import { narrow, RoleGrants } from './access/graph.ts';
import { EVERYTHING, type Grant } from './access/names.ts';
import { type Principal, tenantPrincipal } from './access/principal.ts';
import { Slice } from './access/slice.ts';
import { Checked } from './answer/checked.ts';
import type { AnswerHead } from './answer/judge.ts';
import { PLAIN, type Protocol } from './answer/protocol.ts';
import { askedFor, type Call, callOf } from './call.ts';
import { allowed } from './denial.ts';
import type { Json } from './json.ts';
import type { Launch } from './launch.ts';
import { afterLookups } from './lookup.ts';
import { issuePermit, type UpstreamRequest } from './permit.ts';
import type { Policy } from './policy/policy.ts';
import type { Rulebook } from './policy/rulebook.ts';
import { authorize, type Decision, inputOf, NO_CALL } from './request/authorize.ts';

// What the operator's commands need beyond a tenant's calls. Nothing that `rowfence serve` loads may import this file.

/** The principal of `rowfence stdio` or the console: every class and every row, less what `scopes` take away. */
export function operatorPrincipal(command: string, { classes }: Policy, scopes: string[], roles = new RoleGrants()) {
  const slice = narrow(new Slice([{ name: EVERYTHING, capability: 'admin' }]), scopes, roles);
  return { kind: 'operator', tenant: `operator:${command}`, classes, slice } as Principal;
}

/** The principal of a tenant with these classes and this binding, or its denial. */
export function imaginedPrincipal(policy: Policy, classes: readonly string[], grants: readonly Grant[]) {
  const caller = { issuer: '', subject: '', classes, scopePrefix: undefined };
  const store = { version: 0, roles: new RoleGrants(), binding: () => ({ tenant: '', grants }) };
  return tenantPrincipal(caller, [], policy, store);
}

/** A tool's call that goes nowhere. Its arguments are read as MCP's are, and its answer as a route's. */
export function imaginedCall(rulebook: Rulebook, tool: string, given: Json): Call {
  const input = inputOf(rulebook.named('tool', tool), given);
  return callOf(askedFor(tool, input.targets), () => ({
    decide(principal) {
      const request = { method: 'POST', path: '', headers: {}, body: undefined };
      return afterLookups({ rulebook, principal }, allowed(authorize(rulebook, principal, input)), (decision) =>
        issuePermit({ rulebook, principal, decision, request, protocol: () => PLAIN }),
      );
    },
  }));
}

/** An MCP request that no policy filters, to learn what a server offers. It is for one who holds every row. */
export function unfilteredCall(
  rulebook: Rulebook,
  request: UpstreamRequest,
  slice: Decision['headers'],
  launch?: Launch,
): Call {
  const protocol = ({ headers }: AnswerHead): Protocol => ({
    ...PLAIN,
    surface: 'message',
    stream: 'resumed',
    headers: headers['mcp-session-id'] ? { 'mcp-session-id': headers['mcp-session-id'].toString() } : {},
    async body(source, inspection) {
      const chunks: Buffer[] = [];
      for await (const chunk of source) chunks.push(chunk);
      return Checked.opaque(chunks, inspection);
    },
  });
  const decision = { ...NO_CALL, headers: slice, launch: launch && { ...launch, caller: 'operator' } };
  return callOf({}, () => ({
    decide: (principal) => issuePermit({ rulebook, principal, decision, request, protocol }),
  }));
}
