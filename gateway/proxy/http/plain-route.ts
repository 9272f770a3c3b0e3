import { Inspected } from '../../core/answer/inspected.ts';
import { hideNotFound } from '../../core/answer/not-found.ts';
import { Denial } from '../../core/denial.ts';
import { OLD_TRANSPORT } from '../../core/mcp/dialect.ts';
import { authorize } from '../../core/request/authorize.ts';
import { type PlainRequest, readCall, writeCall } from '../../core/request/plain-call.ts';
import type { Dialect } from '../dialect.ts';
import { answerTo, forward } from '../forward.ts';
import { release } from '../release.ts';
import { allowed, type Visit } from '../visit.ts';

/** Whether a thing exists is data. */
export const TELLING_STATUSES = [403, 404, 410];

const PLAIN: Omit<Dialect, 'claim'> = {
  surface: 'body',
  stream: 'feed',
  headers: {},
  otherBodies: 'if-opaque',
  hides: (status, { unrestricted, notFound }) =>
    !unrestricted && (TELLING_STATUSES.includes(status) || notFound.statuses.includes(status)),

  async body(source, inspection, { lines }) {
    const body = await Inspected.json(source, inspection, lines);
    hideNotFound(body, inspection);
    return body;
  },

  async event({ data, ...fields }, inspection) {
    if (!data) return fields;
    if (inspection.unrestricted) return { ...fields, data: Inspected.opaque(data, inspection) };
    const checked = await (inspection.opaque ? Inspected.text(data, inspection) : Inspected.json(data, inspection));
    hideNotFound(checked, inspection);
    return { ...fields, data: checked };
  },
};

/** The front end for a JSON API. */
export async function servePlain(visit: Visit, request: PlainRequest): Promise<void> {
  const { rulebook, stages } = visit;
  const { method } = request;
  const targets = rulebook.route(method, request.path);
  visit.asksFor(`${method} ${request.path}`, targets);
  if (targets.length === 0) {
    if (method === 'GET' && request.path === '/sse') throw OLD_TRANSPORT;
    await visit.principal();
    throw new Denial('undeclared');
  }
  const call = readCall(visit, request, targets);
  const principal = await visit.principal();
  const permit = allowed(authorize(rulebook, principal, call));

  const { path, body, type } = writeCall(request, call, permit.injected);
  const headers = stages.allowlist.pick('request', visit.headers, rulebook.sliceHeaders);
  if (body !== undefined) headers['content-type'] = type;
  const answer = await answerTo(forward(visit, permit, { method, path, headers, body }));
  await release(visit, principal, answer, { ...PLAIN, claim: permit });
}
