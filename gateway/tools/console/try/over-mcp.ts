import { InputError } from '../../../config/input-error.ts';
import { Inspected } from '../../../core/answer/inspected.ts';
import { inspectionOf } from '../../../core/answer/inspection.ts';
import { hideNotFound } from '../../../core/answer/not-found.ts';
import { Denial } from '../../../core/denial.ts';
import { Json } from '../../../core/json.ts';
import { jsonArguments } from '../../../core/request/arguments.ts';
import { admit, authorize, NO_CALL } from '../../../core/request/authorize.ts';
import { allowed } from '../../../proxy/visit.ts';
import { UpstreamClient } from '../../mcp/client.ts';
import type { OfferedTool } from '../api.ts';
import type { Session } from './session.ts';
import type { Transcript } from './transcript.ts';

/** Authorizes a tool's call, makes it and checks its response. Throws its denial. */
export async function callTool(session: Session, name: string, given: Json, transcript: Transcript): Promise<void> {
  const { rulebook, principal } = session;
  const call = { targets: rulebook.named('tool', name), arguments: jsonArguments(given), carrier: 'json' } as const;
  const permit = allowed(authorize(rulebook, principal, call));
  const sent = permit.injected ? Json.object(permit.injected.map((each) => [each.name, each.value])) : given;
  const params = Json.of({ name }).with(['arguments'], sent);
  const { status, bytes } = await withClient(session, (client) => {
    const request = `POST ${rulebook.policy.mcpPath} (tools/call)`;
    transcript.sent = { request, headers: [...permit.headers], body: params.raw };
    return client.request('tools/call', params, permit.headers);
  });
  const inspection = inspectionOf(rulebook, principal, permit, 'message');
  const message = await Inspected.json([bytes], inspection);
  hideNotFound(message, inspection);
  transcript.answer(status, {}, message);
}

/** What the upstream says of its tools, to help with filling in a call. Nothing if it cannot be asked. */
export async function offeredTools(session: Session): Promise<OfferedTool[]> {
  const listed = await withClient(session, (client) => client.list('tools/list')).catch((thrown: unknown) => {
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

/** A server may tie a session to the slice that opened it, so none outlives its request. */
async function withClient<T>(session: Session, use: (client: UpstreamClient) => Promise<T>): Promise<T> {
  const { settings, rulebook, principal } = session;
  const { headers } = allowed(admit(rulebook, principal, NO_CALL));
  const client = await UpstreamClient.open(settings, rulebook.policy.mcpPath, headers);
  try {
    return await use(client);
  } finally {
    await client.close();
  }
}
