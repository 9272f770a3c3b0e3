import { InputError } from '../../config/input-error.ts';
import type { Settings } from '../../config/settings.ts';
import { Denial } from '../../core/denial.ts';
import { Json } from '../../core/json.ts';
import type { Rule } from '../../core/policy/policy.ts';
import type { Rulebook } from '../../core/policy/rulebook.ts';
import { jsonArguments } from '../../core/request/arguments.ts';
import { admit, authorize, NO_CALL } from '../../core/request/authorize.ts';
import { allowed } from '../../proxy/visit.ts';
import { UpstreamClient } from '../mcp/client.ts';
import { argumentsFor } from './arguments.ts';
import { excerpt, needsArguments, type Prober, type RawAnswer, type Way } from './way.ts';

interface Session {
  readonly client: UpstreamClient;
  readonly tools: ReadonlyMap<string | undefined, Json>;
}

/** The upstream's MCP endpoint, with a session for each stream, as each tenant would have its own. */
export class McpWays {
  readonly #rulebook: Rulebook;
  readonly #sessions = new Map<Prober, Session | InputError | Denial>();

  constructor(rulebook: Rulebook) {
    this.#rulebook = rulebook;
  }

  /** A failure is kept as the reason why this stream's calls cannot be made: many upstreams speak no MCP. */
  async open(settings: Settings, prober: Prober): Promise<void> {
    let client: UpstreamClient | undefined;
    try {
      const { headers } = allowed(admit(this.#rulebook, prober.principal, NO_CALL));
      client = await UpstreamClient.open(settings, this.#rulebook.policy.mcpPath, headers);
      const listed = await client.list('tools/list');
      this.#sessions.set(prober, { client, tools: new Map(listed.map((tool) => [tool.get('name')?.string, tool])) });
    } catch (error) {
      await client?.close();
      if (!(error instanceof InputError || error instanceof Denial)) throw error;
      this.#sessions.set(prober, error);
    }
  }

  /** Why no stream got a session, if none did. */
  get failure(): InputError | Denial | undefined {
    const [first] = this.#sessions.values();
    return this.#opened().length > 0 || first === undefined || 'client' in first ? undefined : first;
  }

  lists({ name }: Rule): boolean {
    return this.#opened().some(({ tools }) => tools.has(name));
  }

  /** `needs` defaults to `read`, so a tool that writes can pass for one that reads by an oversight. */
  saysItWrites({ name }: Rule): boolean {
    return this.#opened().some(({ tools }) => {
      const hint = (key: string) => tools.get(name)?.get('annotations', key)?.raw;
      return (
        hint('readOnlyHint') === 'false' || (hint('destructiveHint') === 'true' && hint('readOnlyHint') !== 'true')
      );
    });
  }

  way(rule: Rule): Way {
    return { via: 'mcp', call: (prober, given) => this.#call(rule, prober, given) };
  }

  async close(): Promise<void> {
    await Promise.all(this.#opened().map(({ client }) => client.close()));
  }

  async #call(rule: Rule, prober: Prober, given: Json): Promise<RawAnswer> {
    const session = this.#sessions.get(prober);
    if (!session || !('client' in session)) throw session;
    const tool = session.tools.get(rule.name);
    if (!tool) throw new InputError('the server does not list it');
    const { values, missing } = argumentsFor(rule, prober.stream, given, tool.get('inputSchema'));
    if (missing.length > 0) throw new InputError(needsArguments(missing));

    const written = jsonArguments(Json.object(values));
    const call = { targets: this.#rulebook.named('tool', rule.name), arguments: written, carrier: 'json' } as const;
    const permit = allowed(authorize(this.#rulebook, prober.principal, call));
    const sent = Json.object((permit.injected ?? written).map(({ name, value }) => [name, value]));
    const params = Json.of({ name: rule.name }).with(['arguments'], sent);
    const { status, bytes, json } = await session.client.request('tools/call', params, permit.headers);
    return { permit, surface: 'message', status, media: 'json', parts: [bytes], error: errorIn(json) };
  }

  #opened(): Session[] {
    return [...this.#sessions.values()].filter((session) => 'client' in session);
  }
}

function errorIn(message: Json): string | undefined {
  const result = message.get('result');
  if (result?.get('resultType')?.string === 'input_required') return 'the tool asked for more input';
  if (result && result.get('isError')?.raw !== 'true') return undefined;
  const text = message.get('error', 'message') ?? result?.get('content')?.items[0]?.get('text');
  return `the tool answered with an error: ${excerpt(text?.string ?? '')}`;
}
