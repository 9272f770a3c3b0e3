import { PLAIN } from '../answer/protocol.ts';
import { askedFor, type Call, callOf } from '../call.ts';
import { allowed, Denial, OLD_TRANSPORT, Rejection } from '../denial.ts';
import { type Headers, JSON_TYPE } from '../headers.ts';
import { Json } from '../json.ts';
import { afterLookups } from '../lookup.ts';
import { issuePermit, type UpstreamRequest } from '../permit.ts';
import { decoded } from '../policy/escapes.ts';
import type { Rule } from '../policy/policy.ts';
import type { Rulebook, Target } from '../policy/rulebook.ts';
import { type Argument, jsonArguments, keysOf, pairArguments } from './arguments.ts';
import { authorize, type Input, inputOf } from './authorize.ts';
import { bodyText, jsonBody, type Request, refuseBody } from './request.ts';

export const BODY_TYPES = { json: JSON_TYPE, form: 'application/x-www-form-urlencoded' };
/** Express, PHP and Django read no more of a query or form. */
const MAX_PAIRS = 1000;
const WITH_BODY = new Set(['POST', 'PUT', 'PATCH']);

/** Reads a request for a JSON API. */
export function routeCall(rulebook: Rulebook, request: Request): Call {
  const { method, path } = request;
  const targets = rulebook.route(method, path);
  return callOf(askedFor(`${method} ${path}`, targets), () => {
    if (targets.length === 0 && method === 'GET' && path === '/sse') throw OLD_TRANSPORT;
    const input = targets.length > 0 ? readInput(request, targets, rulebook.maxDepth) : inputOf([]);
    return {
      decide(principal) {
        const decided = allowed(authorize(rulebook, principal, input));
        const headers = rulebook.crossing('request', request.headers);
        const sent = writeInput({ ...request, headers }, input, decided.injected);
        return afterLookups({ rulebook, principal }, decided, (decision) =>
          issuePermit({ rulebook, principal, decision, request: sent, protocol: () => PLAIN }),
        );
      },
    };
  });
}

/** The arguments of a request that has matched some tool's route. */
export function readInput(request: Request, targets: readonly Target[], maxDepth: number): Input {
  const { method, query, body } = request;
  refuseBody(request);
  const kinds = [...new Set(targets.map(({ rule }) => rule.body))];
  const read = (kind: 'json' | 'form') =>
    kind === 'json'
      ? jsonArguments(jsonBody(request, maxDepth))
      : readPairs(bodyText(request, BODY_TYPES.form), 'body');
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
function writeInput(
  { method, path, query, headers, body }: Request & { readonly headers: Headers },
  input: Input,
  sent = input.arguments,
): UpstreamRequest {
  const kind = input.targets[0]?.rule.body ?? 'json';
  const changed = (place: Argument['place']) => {
    const [before = [], after = []] = [input.arguments, sent].map((all) => all.filter((each) => each.place === place));
    return before.length === after.length && before.every((each, at) => each === after[at]) ? undefined : after;
  };
  const pairs = (all: readonly Argument[] | undefined) => all?.map(({ pair }) => pair).join('&');
  const inBody = changed('body');
  const newQuery = pairs(changed('query')) ?? query;
  const newBody =
    kind === 'form' ? pairs(inBody) : inBody && Json.object(inBody.map((each) => [each.name, each.value])).raw;
  const sentBody = newBody ?? (body.length > 0 ? body : undefined);
  const form = kind === 'form' ? sentBody?.toString() : undefined;
  if ([newQuery, form].some(isLong) && input.targets.some(({ rule }) => goesByArguments(rule))) {
    throw new Denial('argument-not-allowed', { reason: `servers drop the parameters past their ${MAX_PAIRS}th` });
  }
  if (sentBody !== undefined) headers['content-type'] = BODY_TYPES[kind];
  return { method, path: newQuery === undefined ? path : `${path}?${newQuery}`, headers, body: sentBody };
}

function isLong(pairs = ''): boolean {
  return pairs.length >= MAX_PAIRS && pairs.split('&', MAX_PAIRS + 1).length > MAX_PAIRS;
}

/** Whether the call is allowed on a caller's argument, which the server must then read too. */
function goesByArguments({ rows, arguments: pinned, owner, watch }: Rule): boolean {
  return rows === 'arguments' || pinned.size > 0 || owner.length > 0 || watch.some(({ unless }) => unless);
}

function readPairs(encoded: string, place: 'query' | 'body'): Argument[] {
  if (encoded === '') return [];
  if (decoded(encoded) === undefined) throw new Rejection(400, `The ${place} holds a bad percent escape.`);
  if (/;[^&;=]*=/.test(encoded)) throw new Rejection(400, `Some servers split the ${place} at ";". Write it as %3B.`);
  return pairArguments(encoded, place);
}
