import { InputError } from '../../config/input-error.ts';
import type { Settings } from '../../config/settings.ts';
import { EventSplitter } from '../../core/answer/events.ts';
import { mediaOf } from '../../core/answer/media-type.ts';
import { Denial } from '../../core/denial.ts';
import { Json } from '../../core/json.ts';
import type { Rule } from '../../core/policy/policy.ts';
import type { Route } from '../../core/policy/route.ts';
import type { Rulebook } from '../../core/policy/rulebook.ts';
import { jsonArguments, pairArguments } from '../../core/request/arguments.ts';
import { authorize } from '../../core/request/authorize.ts';
import type { Carrier } from '../../core/request/inject.ts';
import { writeCall } from '../../core/request/plain-call.ts';
import { type Answer, answerTo } from '../../proxy/forward.ts';
import { UpstreamFailure } from '../../proxy/transport/failure.ts';
import type { Upstream } from '../../proxy/transport/upstream.ts';
import { allowed } from '../../proxy/visit.ts';
import { encodePairs, fillRoute, requiredParameters } from '../fill-route.ts';
import { argumentsFor } from './arguments.ts';
import { excerpt, needsArguments, type Prober, type RawAnswer, type Way } from './way.ts';

interface Context {
  readonly settings: Settings;
  readonly rulebook: Rulebook;
  readonly upstream: Upstream;
}

/** Calls a tool on one of its plain routes. Arguments go in the path, and the rest in the query or a POST's body. */
export function routeWay({ settings, rulebook, upstream }: Context, rule: Rule, route: Route): Way {
  const { method } = route;
  const carrier: Carrier = method === 'POST' ? rule.body : 'query';
  const required = requiredParameters(route);

  async function call({ stream, principal }: Prober, given: Json): Promise<RawAnswer> {
    if (method !== 'GET' && method !== 'POST') {
      throw new InputError(`a ${method} changes something: give the tool "needs: write"`);
    }
    const { values, missing } = argumentsFor(rule, stream, given, Json.of({ required }));
    // No rule of the gateway's fills in a path, so an injected argument there is the caller's to write.
    if (rule.inject && required.includes(rule.inject) && !values.has(rule.inject))
      values.set(rule.inject, Json.of(stream));
    if (missing.length > 0) throw new InputError(needsArguments(missing));
    const filled = fillRoute(route, values);
    if ('problem' in filled) throw new InputError(filled.problem);
    const { path, rest } = filled;
    const written =
      carrier === 'json'
        ? jsonArguments(Json.object(rest))
        : pairArguments(encodePairs(rest), carrier === 'query' ? 'query' : 'body');
    const targets = rulebook.route(method, path);
    const permit = allowed(authorize(rulebook, principal, { targets, arguments: written, carrier }));

    // Written as changes to a request that has no arguments.
    const bare = { method, path, query: undefined, body: Buffer.from(carrier === 'json' ? '{}' : '') };
    const { type, ...request } = writeCall(bare, { targets, arguments: [], carrier }, permit.injected ?? written);
    const headers = {
      ...(request.body !== undefined && { 'content-type': type }),
      ...settings.upstream.headers,
      ...Object.fromEntries(permit.headers),
    };
    const pending = upstream.send({ method, headers, ...request });
    try {
      return { permit, surface: 'body', ...(await read(await answerTo(pending), settings.limits.responseBytes)) };
    } finally {
      pending.abort(new Error('the probe has read enough'));
    }
  }

  return { via: route.text, call };
}

async function read({ status, headers, body }: Answer, limit: number): Promise<Omit<RawAnswer, 'permit' | 'surface'>> {
  const media = mediaOf(headers['content-type']);
  if (!media) throw new Denial('response-unreadable', { reason: 'the content type is ambiguous, or not UTF-8' });
  const chunks: Buffer[] = [];
  let bytes = 0;
  try {
    for await (const chunk of body) {
      bytes += chunk.length;
      if (bytes > limit) throw new Denial('response-too-large', { reason: `the body is larger than ${limit} bytes` });
      chunks.push(chunk);
    }
  } catch (error) {
    // A feed never ends: what it sent before the time ran out is its answer.
    if (!(media === 'events' && error instanceof UpstreamFailure && error.status === 504)) throw error;
  }
  const whole = Buffer.concat(chunks);
  const error = status < 300 ? undefined : `the upstream answered ${status} ${excerpt(whole.toString())}`.trim();
  if (media !== 'events') return { status, media, parts: [whole], error };
  const splitter = new EventSplitter(limit, { hold() {} });
  const parts = splitter.feed(whole).flatMap(({ data }) => (data ? Buffer.concat(data) : []));
  return { status, media, parts, error };
}
