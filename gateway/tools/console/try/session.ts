import { z } from 'zod';
import type { Settings } from '../../../config/settings.ts';
import { branchesOver, EVERYTHING, isName, isStream } from '../../../core/access/names.ts';
import type { Principal } from '../../../core/access/principal.ts';
import { consoleOperator } from '../../../core/operator.ts';
import type { Policy } from '../../../core/policy/policy.ts';
import { Rulebook } from '../../../core/policy/rulebook.ts';
import { requiredParameters } from '../../fill-route.ts';
import type { Choices } from '../api.ts';
import { parseInput } from '../refusal.ts';
import { grantsOf, type Snapshot } from '../store-view.ts';

const scopeQuery = z.object({ scope: z.string().refine(isName, 'not a branch or a stream').optional() });

/** The operator, under the scope that the tenant selector shows. */
export interface Session {
  readonly settings: Settings;
  readonly rulebook: Rulebook;
  readonly principal: Principal;
}

export function openSession(settings: Settings, policy: Policy, { grants }: Snapshot, input: unknown): Session {
  const { scope } = parseInput(scopeQuery, input);
  const principal = consoleOperator(policy, scope === undefined ? [] : [scope], grants.roles);
  return { settings, rulebook: new Rulebook(policy, settings.limits.depth), principal };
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
