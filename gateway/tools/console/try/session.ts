import { z } from 'zod';
import { InputError } from '../../../config/input-error.ts';
import { rulebookOf } from '../../../config/policy-file.ts';
import type { ServerSettings } from '../../../config/settings.ts';
import { branchesOver, EVERYTHING, isName, isStream } from '../../../core/access/names.ts';
import type { Principal } from '../../../core/access/principal.ts';
import { Denial } from '../../../core/denial.ts';
import { operatorPrincipal } from '../../../core/operator.ts';
import type { Policy } from '../../../core/policy/policy.ts';
import type { Rulebook } from '../../../core/policy/rulebook.ts';
import { grantsOf } from '../../../store/bindings/row.ts';
import { requiredParameters } from '../../fill-route.ts';
import { offeredTools } from '../../mcp/client.ts';
import type { Choices, OfferedTool } from '../api.ts';
import { parseInput } from '../guard.ts';
import type { Snapshot } from '../store-view.ts';

const scopeQuery = z.object({ scope: z.string().refine(isName, 'not a branch or a stream').optional() });

/** The operator, under the scope that the tenant selector shows. */
export interface Session {
  readonly settings: ServerSettings;
  readonly rulebook: Rulebook;
  readonly principal: Principal;
}

export function openSession(settings: ServerSettings, policy: Policy, { grants }: Snapshot, input: unknown): Session {
  const { scope } = parseInput(scopeQuery, input);
  const principal = operatorPrincipal('console', policy, scope === undefined ? [] : [scope], grants.roles);
  return { settings, rulebook: rulebookOf(policy, settings), principal };
}

/** The scopes that grants in force name, branches first, and the tools that only read. */
export function choices(policy: Policy, { inForce }: Snapshot): Choices {
  const names = inForce.flatMap((row) => [
    ...(row.kind === 'role-grant' ? [row.subject] : []),
    ...grantsOf(row).flatMap(({ name }) => (name === EVERYTHING ? [] : name)),
  ]);
  const tools = [...policy.tools.values()].filter(({ needs }) => needs === 'read');
  return {
    scopes: [...new Set([...names.flatMap(branchesOver).sort(), ...names.filter(isStream).sort()])],
    tools: tools.map(({ name }) => ({
      name,
      routes: policy.routes
        .filter(({ route, rule }) => rule.name === name && route.method === 'GET')
        .map(({ route }) => ({ text: route.text, parameters: requiredParameters(route) })),
    })),
  };
}

/** What the upstream says of its tools, to help with filling in a call. Nothing if it cannot be asked. */
export async function describeTools({ settings, rulebook, principal }: Session): Promise<OfferedTool[]> {
  const listed = await offeredTools(settings, rulebook, principal).catch((thrown: unknown) => {
    if (thrown instanceof InputError || thrown instanceof Denial) return [];
    throw thrown;
  });
  return listed.map((tool) => ({
    name: tool.get('name')?.string ?? '',
    description: tool.get('description')?.string,
    takes: [...(tool.get('inputSchema', 'properties')?.members.keys() ?? [])],
    required: tool.get('inputSchema', 'required')?.items.flatMap((name) => name.string ?? []) ?? [],
    saysItWrites: tool.get('annotations', 'readOnlyHint')?.raw === 'false',
  }));
}
