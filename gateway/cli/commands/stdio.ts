import { createInterface } from 'node:readline';
import type { Command } from 'commander';
import { sealSecret } from '../../config/keys.ts';
import { loadPolicy } from '../../config/policy-file.ts';
import { loadSettings } from '../../config/settings-file.ts';
import { RoleGrants } from '../../core/access/graph.ts';
import { Denial } from '../../core/denial.ts';
import { McpEndpoint } from '../../core/mcp/endpoint.ts';
import { stdioOperator } from '../../core/operator.ts';
import { Rulebook } from '../../core/policy/rulebook.ts';
import { Seals } from '../../identity/seals.ts';
import { openStages } from '../../proxy/open-stages.ts';
import type { Identity } from '../../proxy/visit.ts';
import { openBindingStore } from '../../store/bindings/open-store.ts';
import { Bridge } from '../../tools/mcp/bridge.ts';
import { branch, configOption, withExample } from '../options.ts';

/** Adds `stdio`. */
export function register(program: Command): void {
  const command = program
    .command('stdio')
    .description('speak MCP on stdin and stdout as the operator, who has every class and every row')
    .option('--scope <branch>', 'narrow the operator to one branch, such as acmeCo/', branch)
    .addOption(configOption())
    .action(stdio);
  withExample(command, 'rowfence stdio --scope acmeCo/');
}

async function stdio({ config, scope }: { config: string; scope?: string }): Promise<void> {
  const settings = loadSettings(config);
  const policy = loadPolicy(settings.policy);
  const endpoint = new McpEndpoint(settings, new Seals(sealSecret(settings)));
  // The operator reads no binding. A scope needs the store for its role grants.
  const store = scope === undefined ? undefined : await openBindingStore(settings);
  const stages = await openStages(settings, (msg, fields) => console.error(JSON.stringify({ ...fields, msg })));
  const identity: Identity = {
    // No issuer is empty, so no token's seals are the operator's.
    issuer: '',
    subject: 'operator',
    sub: undefined,
    actor: undefined,
    expiresAt: Number.POSITIVE_INFINITY,
    async principal() {
      const grants = await store?.current();
      if (grants instanceof Denial) return grants;
      return stdioOperator(policy, scope === undefined ? [] : [scope], grants?.roles ?? new RoleGrants());
    },
  };

  const rulebook = new Rulebook(policy, settings.limits.depth);
  const bridge = new Bridge({ stages, rulebook, endpoint, identity, output: process.stdout });
  // As Latin-1, the bytes reach the gateway's own check unchanged, and U+2028 ends no line.
  const lines = createInterface(process.stdin.setEncoding('latin1'));
  process.stdout.on('error', () => lines.close());
  for await (const line of lines) {
    if (line.trim() !== '') await bridge.take(Buffer.from(line.replace(/^\xef\xbb\xbf/, ''), 'latin1'));
  }
  await bridge.close();
  await Promise.all([stages.close(), store?.close()]);
}
