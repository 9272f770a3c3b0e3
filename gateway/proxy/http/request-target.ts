import { pathProblem } from '../../core/policy/path-safety.ts';
import { Rejection } from '../../core/rejection.ts';

/** A request's path and query, as they came. */
export interface RequestTarget {
  readonly path: string;
  readonly query: string | undefined;
}

/** Splits a request line's target, unless the upstream might split or resolve it in another way. */
export function readTarget(url: string): RequestTarget | Rejection {
  if (!/^\/[\x21\x22\x24-\x7e]*$/.test(url)) {
    return new Rejection(400, 'The request target must be a path, in ASCII with percent escapes, and with no "#".');
  }
  const mark = url.indexOf('?');
  const path = mark === -1 ? url : url.slice(0, mark);
  // A URL parser would read "//host/path" as another host and a shorter path.
  const problem = path.startsWith('//') ? 'two slashes at its start' : pathProblem(path);
  if (problem) return new Rejection(400, `The path holds ${problem}.`);
  return { path, query: mark === -1 ? undefined : url.slice(mark + 1) };
}
