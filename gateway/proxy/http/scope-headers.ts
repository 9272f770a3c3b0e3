import { isBranch, isStream } from '../../core/access/names.ts';
import { Rejection } from '../../core/rejection.ts';
import type { Visit } from '../visit.ts';

/** The scopes that a request asks for. A value that is not exactly one name is refused, never read as no scope. */
export function readScopes(visit: Visit): string[] {
  const [prefix, alias, stream] = ['x-scope-prefix', 'x-estuary-scope-prefix', 'x-scope-stream'].map((name) => {
    const value = visit.header(name);
    // Node reads a header's bytes as Latin-1, and joins repeated ones with a comma, which no name holds.
    return value && Buffer.from(value, 'latin1').toString();
  });
  const branch = prefix ?? alias;
  if ((prefix !== undefined && alias !== undefined) || (branch !== undefined && !isBranch(branch))) {
    throw new Rejection(400, 'Send X-Scope-Prefix once, with one branch, such as "acmeCo/".');
  }
  if (stream !== undefined && !isStream(stream)) {
    throw new Rejection(400, 'Send X-Scope-Stream once, with one stream, such as "acmeCo/prod".');
  }
  return [branch, stream].filter((scope) => scope !== undefined);
}
