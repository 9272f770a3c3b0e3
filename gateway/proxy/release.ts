import type { Principal } from '../core/access/principal.ts';
import { Inspected } from '../core/answer/inspected.ts';
import { inspectionOf } from '../core/answer/inspection.ts';
import { mediaOf } from '../core/answer/media-type.ts';
import { Denial } from '../core/denial.ts';
import type { Headers } from '../core/headers.ts';
import { admit } from '../core/request/authorize.ts';
import type { Dialect } from './dialect.ts';
import { EventRelay } from './event-relay.ts';
import type { Answer } from './forward.ts';
import { UpstreamFailure } from './transport/failure.ts';
import { allowed, STOPPED, type Visit } from './visit.ts';

/** Inspects the upstream's answer and, if it passes, lets it leave. Otherwise it throws. */
export async function release(visit: Visit, principal: Principal, answer: Answer, dialect: Dialect): Promise<void> {
  await visit.stages.turns.next();
  const { status } = answer;
  const inspection = inspectionOf(visit.rulebook, principal, dialect.claim, dialect.surface);
  const opaque = inspection.opaque && dialect.otherBodies === 'if-opaque';
  if (dialect.hides(status, inspection)) throw new Denial('not-found', { reason: `the upstream answered ${status}` });
  if (status >= 300 && status < 400 && !opaque) {
    throw new Denial('response-opaque', { reason: `the upstream answered ${status}, a redirect` });
  }
  const media =
    mediaOf(answer.headers['content-type']) ??
    (inspection.unrestricted && dialect.surface === 'body' ? 'other' : undefined);
  if (!media) {
    const got = String(answer.headers['content-type']);
    throw new Denial('response-unreadable', { reason: 'the content type is ambiguous, or not UTF-8', got });
  }
  const picked = visit.stages.allowlist.pick(
    opaque ? 'opaque-response' : 'response',
    answer.headers,
    visit.rulebook.sliceHeaders,
  );
  const headers = Object.assign(picked, dialect.headers);

  if (media === 'events') return new EventRelay(visit, answer, headers, dialect).run();
  if (status >= 400 && media === 'other') return releaseEmptyError(visit, answer, headers);
  const needsReading = media !== 'other' && dialect.surface === 'message';
  if (opaque && inspection.unrestricted && !needsReading) return pipe(visit, answer, headers, dialect);

  const source = held(visit, answer.body);
  if (media === 'other') {
    const chunks: Buffer[] = [];
    for await (const chunk of source) {
      chunks.push(chunk);
      if (!opaque && dialect.otherBodies !== 'dropped') break;
    }
    const body = Inspected.opaque(dialect.otherBodies === 'dropped' ? [] : chunks, { ...inspection, opaque });
    return visit.outlet.answer(status, headers, body);
  }
  const body = await dialect.body(source, inspection, { lines: media === 'json-lines', status });
  visit.inspectedBytes += body.length;
  if (body.shadowed) await visit.stages.denier.shadow(visit, body.shadowed);
  visit.outlet.answer(status, headers, body);
}

/** An error page could hold anything, so only its status leaves. */
async function releaseEmptyError(visit: Visit, { status, body }: Answer, headers: Headers): Promise<void> {
  for await (const _ of body) {
    const kept = Object.entries(headers).filter(([name]) => name === 'retry-after' || name === 'allow');
    const reason = `the upstream answered ${status} with a body that is not JSON`;
    throw new UpstreamFailure(status, reason, Object.fromEntries(kept));
  }
  visit.outlet.answer(status, headers, Inspected.own(''));
}

/** For a caller who holds every row nothing is held back, so no size limit applies. */
async function pipe(visit: Visit, answer: Answer, headers: Headers, { claim, surface }: Dialect): Promise<void> {
  const { outlet, rulebook } = visit;
  for await (const chunk of answer.body) {
    // A feed can go on for hours, and must not outlive the token or the binding.
    if (Date.now() >= (visit.identity?.expiresAt ?? 0) && outlet.state !== 'waiting') throw STOPPED;
    const principal = await visit.principal();
    const inspection = inspectionOf(rulebook, principal, allowed(admit(rulebook, principal, claim)), surface);
    if (!inspection.unrestricted)
      throw new Denial('not-all-streams', { reason: 'its binding changed within the answer' });
    if (outlet.state === 'waiting') outlet.open('bytes', answer.status, headers);
    outlet.write(Inspected.opaque([chunk], inspection));
    await outlet.drained();
    answer.call.extend();
  }
  if (outlet.state === 'waiting') outlet.answer(answer.status, headers, Inspected.own(''));
  else outlet.end();
}

/** A body under the size limit and the buffer budget. */
function held(visit: Visit, body: AsyncIterable<Buffer>): AsyncIterable<Buffer> {
  const limit = visit.stages.settings.limits.responseBytes;
  const lease = visit.lease();
  const chunks = body[Symbol.asyncIterator]();
  let bytes = 0;
  const charge = (step: IteratorResult<Buffer>) => {
    if (step.done) return step;
    bytes += step.value.length;
    if (bytes > limit) throw new Denial('response-too-large', { reason: `the body is larger than ${limit} bytes` });
    lease.hold(bytes);
    return step;
  };
  // An async generator would cost several promises for each chunk.
  return {
    [Symbol.asyncIterator]: () => ({ next: () => chunks.next().then(charge), return: chunks.return?.bind(chunks) }),
  };
}
