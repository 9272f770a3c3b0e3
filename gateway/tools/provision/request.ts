import type { IncomingHttpHeaders, IncomingMessage } from 'node:http';
import type { z } from 'zod';
import { describeIssue } from '../../config/problems.ts';
import type { Row } from '../../store/bindings/row.ts';
import { LIMITS } from './messages.ts';
import { Refusal } from './refusal.ts';

const ENTITY_TAGS = /^(?:W\/)?"[^"]*"(?:[ \t]*,[ \t]*(?:W\/)?"[^"]*")*$/;

/** All that follows `/v1/bindings/` is the subject, so its slashes may be escaped or not. */
export function readSubject(written: string): string {
  try {
    if (/^[\x21-\x7e]*$/.test(written) && !written.includes('#')) return decodeURIComponent(written);
  } catch {
    // The refusal below covers it.
  }
  throw new Refusal(400, 'subject: write it in percent-encoded UTF-8, as encodeURIComponent does.');
}

export function readQuery<T>(query: string, schema: z.ZodType<T>): T {
  const parameters = [...new URLSearchParams(query)];
  const given = Object.fromEntries(parameters);
  if (Object.keys(given).length < parameters.length) throw new Refusal(400, 'query: give each parameter once.');
  return parse('query', schema, given);
}

export async function readBody<T>(request: IncomingMessage, schema: z.ZodType<T>): Promise<T> {
  const bytes = await readBytes(request);
  let json: unknown;
  try {
    json = JSON.parse(new TextDecoder('utf-8', { fatal: true }).decode(bytes));
  } catch {
    throw new Refusal(400, 'body: send one JSON object, in UTF-8 and not compressed.');
  }
  return parse('body', schema, json);
}

function readBytes(request: IncomingMessage): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const tooLarge = () => reject(new Refusal(413, `body: it is larger than ${LIMITS.bodyBytes} bytes.`));
    if (Number(request.headers['content-length']) > LIMITS.bodyBytes) return tooLarge();
    const chunks: Buffer[] = [];
    let size = 0;
    // Past the limit the rest flows away unkept. Closing at once could cost the caller the answer.
    request.on('data', (chunk: Buffer) => {
      size += chunk.length;
      if (size <= LIMITS.bodyBytes) chunks.push(chunk);
      else if (size - chunk.length <= LIMITS.bodyBytes) tooLarge();
    });
    request.on('end', () => resolve(Buffer.concat(chunks)));
    request.on('error', () => reject(new Refusal(400, 'body: it was cut off.')));
  });
}

function parse<T>(place: string, schema: z.ZodType<T>, given: unknown): T {
  const { data, error } = schema.safeParse(given, { error: describeIssue });
  const [issue] = error?.issues ?? [];
  if (!issue) return data as T;
  throw new Refusal(400, `${issue.path.join('.') || place}: ${issue.message.slice(0, 200)}.`);
}

export function etagOf({ hash }: Row): string {
  return `"${hash}"`;
}

/** `If-Match` and `If-None-Match` (RFC 9110 §13.1). One that cannot be read is refused, never ignored. */
export class Conditions {
  readonly #match: readonly string[] | undefined;
  readonly #noneMatch: readonly string[] | undefined;

  constructor(headers: IncomingHttpHeaders) {
    this.#match = tagsOf('If-Match', headers['if-match']);
    this.#noneMatch = tagsOf('If-None-Match', headers['if-none-match']);
  }

  /** Throws unless `If-Match` holds for the binding in force, if there is one. */
  requireMatch(inForce: Row | undefined): void {
    if (!this.#match || (inForce && this.#match.some((tag) => tag === '*' || tag === etagOf(inForce)))) return;
    throw new Refusal(412, 'If-Match: the binding has changed, or is not in force. Get it again.');
  }

  /** Whether `If-None-Match` names a subject's latest row. For `*` a revoked one counts, so no retry revives it. */
  isKnown(latest: Row | undefined): boolean {
    return !!latest && !!this.#noneMatch?.some((tag) => tag === '*' || tag.replace(/^W\//, '') === etagOf(latest));
  }
}

function tagsOf(header: string, value: string | undefined): string[] | undefined {
  if (value === undefined) return undefined;
  if (value === '*') return [value];
  if (ENTITY_TAGS.test(value)) return value.match(/(?:W\/)?"[^"]*"/g) ?? [];
  throw new Refusal(400, `${header}: give * or an ETag, with its double quotes.`);
}
