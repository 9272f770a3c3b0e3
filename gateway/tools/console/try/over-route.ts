import { HeaderAllowlist } from '../../../core/headers.ts';
import type { Json } from '../../../core/json.ts';
import type { Route } from '../../../core/policy/route.ts';
import { BufferBudget } from '../../../proxy/budget.ts';
import { servePlain } from '../../../proxy/http/plain-route.ts';
import { Upstream, type UpstreamRequest } from '../../../proxy/transport/upstream.ts';
import { Turns } from '../../../proxy/turns.ts';
import { STOPPED, Visit } from '../../../proxy/visit.ts';
import { encodePairs, fillRoute } from '../../fill-route.ts';
import { Refusal } from '../refusal.ts';
import type { Session } from './session.ts';
import type { Transcript } from './transcript.ts';

/** The operator's trials are no denials of a caller's, so they leave no row in the ledger. */
const UNRECORDED = { async deny() {}, async shadow() {} };

/** Calls a GET route through the front end that `serve` uses. Throws its denial. */
export async function callRoute(session: Session, route: Route, given: Json, transcript: Transcript): Promise<void> {
  const { settings, rulebook, principal } = session;
  const filled = fillRoute(route, given.members);
  if ('problem' in filled) throw new Refusal(400, filled.problem);
  const target = { path: filled.path, query: encodePairs(filled.rest) || undefined };
  const rules = rulebook.route('GET', target.path).map(({ rule }) => rule);
  const writer = rules.find(({ needs }) => needs !== 'read');
  if (writer) throw new Refusal(403, `That path is also a route of ${writer.name}, which is not a read tool.`);

  const upstream = new (class extends Upstream {
    override send(request: UpstreamRequest) {
      const headers = Object.entries(request.headers).filter(([name]) => rules.some((r) => r.slice.header === name));
      transcript.sent = { request: `GET ${request.path}`, headers, body: undefined };
      return super.send(request);
    }
  })(settings);
  const budget = new BufferBudget(settings.limits.bufferedBytes);
  const allowlist = new HeaderAllowlist([]);
  const stages = { settings, upstream, budget, allowlist, turns: new Turns(), denier: UNRECORDED, report() {} };
  const visit = new Visit(stages, rulebook, { accept: 'application/json, */*' }, transcript, false);
  const operator = { issuer: '', subject: principal.tenant, sub: undefined, actor: undefined, expiresAt: Infinity };
  visit.identity = { ...operator, principal: async () => principal };
  transcript.enough.addEventListener('abort', () => visit.stop());
  try {
    await servePlain(visit, { ...target, method: 'GET', body: Buffer.alloc(0) });
  } catch (thrown) {
    if (thrown !== STOPPED) throw thrown;
  } finally {
    transcript.end();
    await upstream.close();
  }
}
