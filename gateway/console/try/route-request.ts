import { compile, parse, pathToRegexp } from 'path-to-regexp';
import { type RequestTarget, readTarget } from '../../http/request-target.ts';
import type { Json } from '../../rules/json.ts';
import type { Route } from '../../rules/route.ts';
import { Refusal } from '../refusal.ts';

export function requiredParameters({ path }: Route): string[] {
  return parse(path).tokens.flatMap((token) => ('name' in token ? token.name : []));
}

/** Puts arguments into a route's path, and the rest into its query. */
export function routeRequest(route: Route, given: Json): RequestTarget {
  const missing = requiredParameters(route).find((name) => !given.get(name)?.scalar);
  if (missing !== undefined) throw new Refusal(400, `The path needs ${JSON.stringify(missing)}: give it a value.`);
  const { keys } = pathToRegexp(route.path);
  const inPath = keys.flatMap(({ name, type }) => {
    const value = given.get(name)?.scalar?.replace(/\p{Cs}/gu, '\uFFFD');
    return value ? [[name, type === 'wildcard' ? value.split('/') : value] as const] : [];
  });
  const inQuery = [...given.members]
    .filter(([name]) => !keys.some((key) => key.name === name))
    .flatMap(([name, value]) =>
      (value.isArray ? value.items : [value]).map((each): [string, string] => [name, each.scalar ?? each.raw]),
    );
  const query = inQuery.length > 0 ? `?${new URLSearchParams(inQuery)}` : '';
  const target = readTarget(compile(route.path)(Object.fromEntries(inPath)) + query);
  if ('message' in target) throw new Refusal(400, target.message);
  return target;
}
