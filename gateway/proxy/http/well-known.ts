import type { Settings } from '../../config/settings.ts';
import { CAPABILITIES } from '../../core/access/names.ts';
import { Inspected } from '../../core/answer/inspected.ts';
import { JSON_TYPE } from '../body-text.ts';
import type { Visit } from '../visit.ts';

export const ME_PATH = '/.well-known/rowfence/me';

/** RFC 9728: what a client needs to get a token. */
export function answerMetadata(visit: Visit, { resource, issuers }: Settings): void {
  answerJson(visit, {
    resource,
    authorization_servers: issuers.filter(({ keys }) => keys.from !== 'local').map(({ issuer }) => issuer),
    scopes_supported: visit.rulebook.policy.classes,
    bearer_methods_supported: ['header'],
  });
}

/** The caller's own classes and slice, under the request's scope. */
export async function answerMe(visit: Visit): Promise<void> {
  visit.tool = visit.ruleName = `GET ${ME_PATH}`;
  const { tenant, classes, slice } = await visit.principal();
  const byCapability = Object.fromEntries(CAPABILITIES.map((needs) => [needs, slice.names(needs)]));
  answerJson(visit, { subject: visit.identity?.subject, tenant, classes, slice: byCapability });
}

function answerJson({ outlet }: Visit, body: object): void {
  outlet.answer(200, { 'content-type': JSON_TYPE }, Inspected.own(JSON.stringify(body)));
}
