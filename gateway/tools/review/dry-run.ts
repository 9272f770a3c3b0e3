import { Readable } from 'node:stream';
import { DEFAULT_LIMITS } from '../../config/settings-file.ts';
import type { Principal } from '../../core/access/principal.ts';
import { Denial } from '../../core/denial.ts';
import { JSON_TYPE } from '../../core/headers.ts';
import type { Json } from '../../core/json.ts';
import { imaginedCall } from '../../core/operator.ts';
import type { Permit } from '../../core/permit.ts';
import type { Rulebook } from '../../core/policy/rulebook.ts';
import { LocalGateway, trialParts } from '../local.ts';

/** Takes a tool's call through the exchange, before an upstream that answers with `payload`. */
export async function dryRun(
  rulebook: Rulebook,
  principal: Principal | Denial,
  tool: string,
  given: Json,
  payload = '',
): Promise<{ readonly permit: Permit | undefined; readonly denial: Denial | undefined }> {
  const answer = async () => ({
    status: 200,
    headers: { 'content-type': JSON_TYPE },
    body: Readable.from([Buffer.from(payload)]),
  });
  const send = () => ({ wasSent: true, status: 200, answer, abort() {}, extend() {}, neverTimeOut() {} });
  const gateway = new LocalGateway(trialParts({ send }, DEFAULT_LIMITS), rulebook, async () => principal);
  const { permit, refusal } = await gateway.run(() => imaginedCall(rulebook, tool, given), {});
  if (refusal !== undefined && !(refusal instanceof Denial)) throw refusal;
  return { permit, denial: refusal };
}
