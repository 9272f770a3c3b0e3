import { isUtf8 } from 'node:buffer';
import { parse } from 'content-type';
import { Json } from '../core/json.ts';
import { Rejection, RPC_CODES } from '../core/rejection.ts';
import type { Visit } from './visit.ts';

export const JSON_TYPE = 'application/json';

/** The text of a request body that is of exactly this type, in UTF-8 and not compressed. */
export function bodyText(visit: Visit, body: Buffer, expectedType: string): string {
  if (visit.header('content-encoding') !== undefined)
    throw new Rejection(415, 'Send the body with no Content-Encoding.');
  const header = visit.header('content-type') ?? '';
  if (header !== expectedType) {
    const { type, parameters } = parse(header);
    if (type !== expectedType || (parameters.charset ?? 'utf-8').toLowerCase() !== 'utf-8') {
      throw new Rejection(415, `Send the body as ${expectedType}, in UTF-8.`);
    }
  }
  if (!isUtf8(body)) throw new Rejection(400, 'The body is not valid UTF-8.', RPC_CODES.parse);
  return body.toString();
}

/** A request body as JSON that the upstream cannot read in another way. */
export function jsonBody(visit: Visit, body: Buffer): Json {
  const json = Json.parse(bodyText(visit, body, JSON_TYPE), visit.rulebook.maxDepth);
  if ('problem' in json) throw new Rejection(400, `The body ${json.problem}.`, RPC_CODES.parse);
  return json;
}
