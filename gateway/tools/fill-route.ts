import { compile, parse, pathToRegexp } from 'path-to-regexp';
import type { Json } from '../core/json.ts';
import { asSent, type Route } from '../core/policy/route.ts';
import { readTarget } from '../core/request/request.ts';

type Values = ReadonlyMap<string, Json>;

/** The parameters of a route's path that are in no optional part. */
export function requiredParameters({ path }: Route): string[] {
  return parse(path).tokens.flatMap((token) => ('name' in token ? token.name : []));
}

/** Puts arguments into a route's path and gives back the rest, or says what is wrong. An empty string is no value. */
export function fillRoute(route: Route, values: Values): { path: string; rest: Values } | { problem: string } {
  const required = requiredParameters(route);
  const rest = new Map(values);
  const parameters: Record<string, string | string[]> = Object.create(null);
  for (const { name, type } of pathToRegexp(route.path).keys) {
    // A lone surrogate has no percent escape.
    const text = values.has(name) ? values.get(name)?.scalar?.replace(/\p{Cs}/gu, '\uFFFD') : '';
    if (text === undefined || (text === '' && required.includes(name))) return { problem: needs(name) };
    if (text !== '') parameters[name] = type === 'wildcard' ? text.split('/') : text;
    rest.delete(name);
  }
  // The route's own text is escaped as its matcher expects it: only what is not ASCII, so its own escapes stay.
  const target = readTarget(asSent(compile(route.path)(parameters)));
  if ('message' in target) return { problem: target.message };
  const placed = new Map(route.match(target.path));
  const dropped = Object.keys(parameters).find((name) => !placed.has(name));
  if (dropped === undefined) return { path: target.path, rest };
  return { problem: `${JSON.stringify(dropped)} does not fit the path: give every parameter of its part a value.` };
}

function needs(name: string): string {
  return `The path needs ${JSON.stringify(name)}: give it one string or number.`;
}
