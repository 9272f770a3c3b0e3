import { bodyText, JSON_TYPE, jsonBody } from '../../proxy/body-text.ts';
import type { RequestTarget } from '../../proxy/http/request-target.ts';
import type { Visit } from '../../proxy/visit.ts';
import { Json } from '../json.ts';
import { decoded } from '../policy/escapes.ts';
import type { Target } from '../policy/rulebook.ts';
import { Rejection } from '../rejection.ts';
import { type Argument, jsonArguments, keysOf, pairArguments } from './arguments.ts';
import type { Call } from './authorize.ts';

const BODY_TYPES = { json: JSON_TYPE, form: 'application/x-www-form-urlencoded' };
const WITH_BODY = new Set(['POST', 'PUT', 'PATCH']);

/** A plain route's request. */
export interface PlainRequest extends RequestTarget {
  readonly method: string;
  readonly body: Buffer;
}

/** Makes a call of a request that has matched some tool's route. */
export function readCall(visit: Visit, { method, query, body }: PlainRequest, targets: readonly Target[]): Call {
  if (body.length > 0 && (method === 'GET' || method === 'HEAD')) {
    throw new Rejection(400, `A ${method} request takes no body.`);
  }
  const kinds = [...new Set(targets.map(({ rule }) => rule.body))];
  const read = (kind: 'json' | 'form') =>
    kind === 'json' ? jsonArguments(jsonBody(visit, body)) : readPairs(bodyText(visit, body, BODY_TYPES.form), 'body');
  const carrier = WITH_BODY.has(method) ? (kinds[0] ?? 'json') : 'query';
  const inBody = body.length > 0 ? kinds.flatMap(read) : [];
  const asidePlace = carrier === 'query' ? 'body' : body.length > 0 && 'query';
  const all = [...readPairs(query ?? '', 'query'), ...inBody].map((each) =>
    each.place === asidePlace ? { ...each, aside: true } : each,
  );
  if (all.some((argument) => keysOf(argument)[0] === '_method')) {
    throw new Rejection(400, 'Some servers take "_method" for the method. Use the method itself.');
  }
  return { targets, arguments: all, carrier };
}

/** The request to send: the caller's own bytes, but for the part into which an argument was injected. */
export function writeCall(
  { path, query, body }: PlainRequest,
  call: Call,
  sent: readonly Argument[] = call.arguments,
): { path: string; body: string | Buffer | undefined; type: string } {
  const kind = call.targets[0]?.rule.body ?? 'json';
  const changed = (place: Argument['place']) => {
    const [before = [], after = []] = [call.arguments, sent].map((all) => all.filter((each) => each.place === place));
    return before.length === after.length && before.every((each, at) => each === after[at]) ? undefined : after;
  };
  const pairs = (all: readonly Argument[] | undefined) => all?.map(({ pair }) => pair).join('&');
  const inBody = changed('body');
  const newQuery = pairs(changed('query')) ?? query;
  const newBody =
    kind === 'form' ? pairs(inBody) : inBody && Json.object(inBody.map((each) => [each.name, each.value])).raw;
  return {
    path: newQuery === undefined ? path : `${path}?${newQuery}`,
    body: newBody ?? (body.length > 0 ? body : undefined),
    type: BODY_TYPES[kind],
  };
}

function readPairs(encoded: string, place: 'query' | 'body'): Argument[] {
  if (encoded === '') return [];
  if (decoded(encoded) === undefined) throw new Rejection(400, `The ${place} holds a bad percent escape.`);
  if (/;[^&;=]*=/.test(encoded)) throw new Rejection(400, `Some servers split the ${place} at ";". Write it as %3B.`);
  return pairArguments(encoded, place);
}
