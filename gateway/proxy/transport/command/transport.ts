import { randomUUID } from 'node:crypto';
import { text } from 'node:stream/consumers';
import type { CommandUpstream } from '../../../config/settings.ts';
import { errorResponse } from '../../../core/answer/refusal.ts';
import { RPC_CODES, UpstreamFailure } from '../../../core/denial.ts';
import { Json } from '../../../core/json.ts';
import type { Launch } from '../../../core/launch.ts';
import { CLIENT_CAPABILITIES, PROTOCOL_VERSION } from '../../../core/mcp/message.ts';
import type { Permit } from '../../../core/permit.ts';
import type { OpenTransport, Sending } from '../../parts.ts';
import type { Surroundings } from './child.ts';
import type { Conversation } from './conversation.ts';
import { Pool } from './pool.ts';
import { Reaper } from './reaper.ts';
import { Reply } from './reply.ts';

const UNSUPPORTED_REVISION = '-32022';
/** Some older servers say nothing at all before `initialize`. A client must hear of that before it gives up. */
const DISCOVERY_MS = 10_000;

/** One request, on its way to a process. */
interface Sent {
  readonly permit: Permit;
  readonly launch: Launch;
  readonly secret: string | undefined;
  readonly tenant: string;
  readonly message: Json | undefined;
  readonly reply: Reply;
}

/** Plays a Streamable HTTP server in front of programs that speak stdio, one for each session or stateless caller. */
export class CommandTransport implements OpenTransport {
  readonly #pool: Pool;
  /** Whether a process with no session speaks the stateless revision. */
  readonly #discovered = new WeakMap<Conversation, Promise<boolean>>();
  #isClosed = false;

  constructor(
    upstream: CommandUpstream,
    private readonly around: Omit<Surroundings, 'reaper'>,
  ) {
    this.#pool = new Pool({ ...around, reaper: new Reaper() }, upstream);
  }

  get processes(): number {
    return this.#pool.size;
  }

  send(permit: Permit, secret?: string): Sending {
    const { request, decision, principal } = permit;
    const { launch } = decision;
    const { tenant } = principal;
    const reply = new Reply(this.around.limits.upstreamTimeoutMs, this.around.budget.lease(tenant));
    try {
      if (this.#isClosed) throw new UpstreamFailure(502, 'the gateway is stopping');
      if (launch?.caller === undefined) throw new UpstreamFailure(502, 'only MCP can go to a command');
      if (secret === undefined && launch.env.some(([, parts]) => parts.length > 1)) {
        throw new UpstreamFailure(502, 'there is no secret for the "{secret}" in "upstream.env"');
      }
      const message = request.method === 'POST' ? Json.ofChecked(String(request.body)) : undefined;
      const sent = { permit, launch, secret, tenant, message, reply };
      const session = request.headers['mcp-session-id'];
      if (session !== undefined) this.#inSession(sent, session);
      else if (message) this.#withoutSession(sent, message);
      else reply.finish(405, [], { allow: 'POST' });
    } catch (refusal) {
      reply.abort(refusal);
    }
    return reply;
  }

  close(): Promise<void> {
    this.#isClosed = true;
    return this.#pool.close();
  }

  #inSession(sent: Sent, session: string): void {
    const { permit, launch, secret, tenant, message, reply } = sent;
    const notFound = () => refuse(sent, 404, 'The session has ended. Start a new one.');
    const found = this.#pool.ofSession(session);
    if (!found || found.terms.launch.caller !== launch.caller) notFound();
    else if (found.terms.launch.slice !== launch.slice || found.terms.tenant !== tenant) {
      void found.end('its slice changed').then(notFound);
    } else if (permit.request.method === 'DELETE') void found.end('its session ended').then(() => reply.finish(200));
    else if (found.isRetired || found.terms.secret !== secret) {
      found.retire();
      notFound();
    } else if (message) found.post(message, reply, permit);
    else found.listen(reply);
  }

  #withoutSession(sent: Sent, message: Json): void {
    const { permit, launch, secret, tenant, reply } = sent;
    const method = message.get('method')?.string;
    const revision = message.get('params', '_meta', PROTOCOL_VERSION);
    if (method === 'initialize' && message.get('id')) {
      this.#pool.start({ permit, launch, secret, tenant, session: randomUUID() }).post(message, reply, permit);
    } else if (revision) {
      const conversation = this.#statelessFor(sent) ?? this.#startStateless(sent, revision, method);
      const older = () => refuse(sent, 400, 'This server does not speak that revision. Begin with "initialize".');
      this.#discovered.get(conversation)?.then(
        (speaksIt) => (speaksIt ? conversation.post(message, reply, permit) : older()),
        // Other older servers exit. A client that is only asking falls back on a 400, and then learns of any fault.
        (failure) => (method === 'server/discover' ? older() : reply.abort(failure)),
      );
    } else {
      refuse(sent, 400, 'Begin with "initialize", and then send the Mcp-Session-Id of its answer.');
    }
  }

  /** A caller may use several scopes side by side. Another slice under the same scope means that its binding changed. */
  #statelessFor({ launch, secret, tenant }: Sent): Conversation | undefined {
    let found: Conversation | undefined;
    for (const each of this.#pool.of(tenant)) {
      const { session, launch: its } = each.terms;
      if (session || its.caller !== launch.caller) continue;
      if (its.slice !== launch.slice) {
        if (its.scope === launch.scope) void each.end('its slice changed');
      } else if (each.terms.secret !== secret) each.retire();
      else if (!each.isRetired) found = each;
    }
    return found;
  }

  /** Over stdio an older server may run a call that it does not understand, so a process is first asked what it speaks. */
  #startStateless({ permit, launch, secret, tenant }: Sent, revision: Json, method: string | undefined): Conversation {
    const started = this.#pool.start({ permit, launch, secret, tenant, session: undefined });
    const { upstreamTimeoutMs } = this.around.limits;
    const waitMs = method === 'server/discover' ? Math.min(DISCOVERY_MS, upstreamTimeoutMs / 2) : upstreamTimeoutMs;
    const reply = new Reply(waitMs, this.around.budget.lease(tenant));
    const params = { _meta: { [CLIENT_CAPABILITIES]: {} } };
    const question = Json.of({ jsonrpc: '2.0', id: 0, method: 'server/discover', params });
    started.post(question.with(['params', '_meta', PROTOCOL_VERSION], revision), reply);
    const speaksIt = reply.answer().then(async ({ body }) => {
      const answer = Json.ofChecked((await text(body)).trim());
      return (
        Boolean(answer.get('result', 'supportedVersions')) || answer.get('error', 'code')?.raw === UNSUPPORTED_REVISION
      );
    });
    void speaksIt
      .catch(() => false)
      .then((does) => (does ? undefined : started.end('it does not speak the stateless revision')));
    this.#discovered.set(started, speaksIt);
    return started;
  }
}

function refuse({ message, reply }: Sent, status: number, why: string): void {
  const id = message?.get('method') && message.get('id');
  reply.finish(status, [Buffer.from(errorResponse(id, why, 'null', RPC_CODES.invalid))]);
}
