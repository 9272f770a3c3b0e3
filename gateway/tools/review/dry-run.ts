import { Readable } from 'node:stream';
import { DEFAULT_LIMITS } from '../../config/settings-file.ts';
import type { Principal } from '../../core/access/principal.ts';
import { Denial, Rejection } from '../../core/denial.ts';
import { JSON_TYPE } from '../../core/headers.ts';
import { Json } from '../../core/json.ts';
import { imaginedCall } from '../../core/operator.ts';
import type { Permit } from '../../core/permit.ts';
import type { Rulebook } from '../../core/policy/rulebook.ts';
import type { Secrets } from '../../identity/secrets.ts';
import { STOPPED } from '../../proxy/lifetime.ts';
import type { Sending, Transport } from '../../proxy/parts.ts';
import { LocalGateway, trialParts } from '../local.ts';

export interface DryRun {
  readonly rulebook: Rulebook;
  readonly principal: Principal | Denial;
  readonly tool: string;
  readonly given: Json;
  /** What the tool answers. Without it, only the call is judged. */
  readonly payload?: string | undefined;
  /** Where look-ups go. Without it, they find nothing. */
  readonly lookups?: Transport;
  /** Without them, the upstream's `credential` is not judged. */
  readonly secrets?: Secrets | undefined;
}

/** Takes a tool's call through the exchange, and sends it nowhere. */
export async function dryRun(run: DryRun) {
  const { rulebook, principal, tool, given, payload, lookups = answering(new Map()), secrets } = run;
  const send = (permit: Permit, secret?: string) => (permit.isLookup ? lookups.send(permit, secret) : canned(payload));
  const gateway = new LocalGateway(trialParts({ send }, DEFAULT_LIMITS, secrets), rulebook, async () => principal);
  const exchanged = await gateway.run(() => imaginedCall(rulebook, tool, given), {});
  const { refusal } = exchanged;
  if (refusal instanceof Rejection)
    return { ...exchanged, denial: new Denial('argument-not-allowed', { reason: refusal.message }) };
  if (refusal instanceof Error) throw refusal;
  return { ...exchanged, denial: refusal instanceof Denial ? refusal : undefined };
}

/** An upstream that answers look-ups from a table, by {@link lookupName} or a tool's name alone, and otherwise with 404. */
export function answering(payloads: ReadonlyMap<string, string>): Transport {
  return {
    send(permit) {
      const message = Json.ofChecked(permit.request.body?.toString() ?? '{}');
      const text = payloads.get(lookupName(permit)) ?? payloads.get(message.get('params', 'name')?.string ?? '');
      if (text === undefined) return canned('', 404);
      const id = message.get('id');
      return canned(id ? Json.of({ result: { content: [{ type: 'text', text }] } }).with(['id'], id).raw : text);
    },
  };
}

/** A look-up's path, or its tool and arguments. */
export function lookupName({ request: { path, body } }: Permit): string {
  const params = body === undefined ? undefined : Json.ofChecked(body.toString()).get('params');
  return params ? `${params.get('name')?.string} ${params.get('arguments')?.raw}` : path;
}

/** With no body, the exchange ends where the answer would begin. */
export function canned(body: string | undefined, status = 200): Sending {
  const answer = async () => {
    if (body === undefined) throw STOPPED;
    return { status, headers: { 'content-type': JSON_TYPE }, body: Readable.from([Buffer.from(body)]) };
  };
  return { wasSent: true, status, answer, abort() {}, extend() {}, neverTimeOut() {} };
}
