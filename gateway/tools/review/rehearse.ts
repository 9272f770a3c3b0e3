import type { ServerSettings } from '../../config/settings.ts';
import { UpstreamFailure } from '../../core/denial.ts';
import { Json } from '../../core/json.ts';
import type { Permit } from '../../core/permit.ts';
import { openSecrets } from '../../identity/secrets.ts';
import { STOPPED } from '../../proxy/lifetime.ts';
import { openTransport } from '../../proxy/transport/open.ts';
import { LocalGateway, trialParts } from '../local.ts';
import { McpClient, McpFailure } from '../mcp/client.ts';
import { canned, type DryRun, dryRun } from './dry-run.ts';

/** A dry run whose `owner` look-ups and secret files are real. The call itself still goes nowhere. */
export async function rehearse(settings: ServerSettings, run: DryRun): ReturnType<typeof dryRun> {
  const { rulebook, principal, tool, given } = run;
  const secrets = openSecrets(settings);
  // A call that needs no look-up can be judged up to its token exchange.
  const unasked = await dryRun({ ...run, secrets: secrets?.needToken ? undefined : secrets });
  if (unasked.lookups.length === 0) return unasked;
  const transport = openTransport(settings);
  try {
    const steps = rulebook
      .named('tool', tool)
      .flatMap(({ rule }) => rule.owner.flatMap((first) => [first, first.next, first.next?.next]));
    if (!steps.some((step) => step && 'tool' in step.ask)) return await dryRun({ ...run, lookups: transport, secrets });

    // A look-up over MCP may need a session, so the call is made in one, and stopped where it would be sent.
    const send = (permit: Permit, secret?: string) =>
      permit.isLookup || permit.decision.uses.length === 0 ? transport.send(permit, secret) : canned(undefined);
    const gateway = new LocalGateway(trialParts({ send }, settings.limits, secrets), rulebook, async () => principal);
    const params = Json.of({ name: tool }).with(['arguments'], given);
    const stopped = await McpClient.checked(settings, gateway, (client) => client.request('tools/call', params)).catch(
      (thrown) => thrown,
    );
    if (!(stopped instanceof McpFailure) || !stopped.reply) throw stopped;
    const wasAllowed = stopped.reply.refusal === STOPPED;
    return {
      ...stopped.reply,
      denial: wasAllowed ? undefined : (stopped.denial ?? new UpstreamFailure(502, stopped.message)),
    };
  } finally {
    await transport.close();
  }
}
