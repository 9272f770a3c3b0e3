import { z } from 'zod';
import {
  amendmentBody,
  bindingBody,
  enrolmentBody,
  LIMITS,
  listQuery,
  pageBody,
  problemBody,
  subjectQuery,
} from './messages.ts';
import { PROBLEM_TYPE } from './refusal.ts';

const PROBLEMS = {
  400: 'The request cannot be taken as it is.',
  401: 'The key is missing or wrong.',
  403: 'A name in the request, or one that the subject holds, is outside the key\'s "within".',
  404: 'The subject has no binding in force that this key may see.',
  412: 'If-Match or If-None-Match does not hold. Nothing was written.',
  413: `The body is larger than ${LIMITS.bodyBytes} bytes.`,
  503: 'The store is away or damaged, or too many requests are open. A write may or may not have been made: repeat it.',
};

function schemaOf(schema: z.ZodType) {
  const { $schema, ...written } = z.toJSONSchema(schema, { io: 'input' });
  return written;
}

const named = (name: string) => ({ $ref: `#/components/schemas/${name}` });
const content = (name: string, type = 'application/json') => ({ [type]: { schema: named(name) } });
const header = (name: string, description: string) => ({ name, in: 'header', description, schema: { type: 'string' } });

function parametersOf(query: z.ZodObject) {
  return Object.entries(query.shape).map(([name, field]) => {
    const { description, ...schema } = schemaOf(field);
    return { name, in: 'query', description, schema };
  });
}

function problems(...statuses: (keyof typeof PROBLEMS)[]) {
  return Object.fromEntries(
    [400 as const, 401 as const, ...statuses, 503 as const].map((status) => [
      status,
      { description: PROBLEMS[status], content: content('Problem', PROBLEM_TYPE) },
    ]),
  );
}

function binding(description: string) {
  const ETag = { description: 'Changes with every row written for the subject.', schema: { type: 'string' } };
  return { description, headers: { ETag }, content: content('Binding') };
}

function health(operationId: string, summary: string, failures = {}) {
  const good = { description: 'It is.', content: { 'text/plain': { schema: { type: 'string' } } } };
  return { get: { operationId, summary, security: [], responses: { 200: good, ...failures } } };
}

/** The API's description, made from the validators that it runs. */
export function openApiDocument(): object {
  const page = schemaOf(pageBody);
  return {
    openapi: '3.1.0',
    info: {
      title: 'rowfence provisioning',
      version: '1',
      description: 'Binds subjects to streams. A 2xx means that the change is durable, and in force on the next call.',
    },
    security: [{ key: [] }],
    paths: {
      '/v1/bindings': {
        get: {
          operationId: 'listBindings',
          summary: 'List the bindings in force that this key may see',
          parameters: parametersOf(listQuery),
          responses: { 200: { description: 'One page.', content: content('Page') }, ...problems() },
        },
      },
      '/v1/bindings/{subject}': {
        parameters: [
          {
            name: 'subject',
            in: 'path',
            required: true,
            description: "The value of the issuer's subject_claim; for several claims, a JSON array of their values.",
            schema: { type: 'string' },
          },
          ...parametersOf(subjectQuery),
          header('If-Match', 'Only if the binding in force has this ETag.'),
          header('If-None-Match', 'With *: only if the subject has never had a binding, even a revoked one.'),
        ],
        get: {
          operationId: 'getBinding',
          summary: 'Show a binding',
          responses: {
            200: binding('The binding in force.'),
            304: { description: 'It still has the ETag in If-None-Match.' },
            ...problems(404, 412),
          },
        },
        put: {
          operationId: 'putBinding',
          summary: 'Enroll a subject, in place of what it had',
          requestBody: { required: true, content: content('Enrolment') },
          responses: {
            200: binding('It had a binding. No row was written if nothing differs.'),
            201: binding('It had none in force.'),
            ...problems(403, 412, 413),
          },
        },
        patch: {
          operationId: 'patchBinding',
          summary: 'Grant and ungrant some names, and keep the rest',
          requestBody: { required: true, content: content('Amendment') },
          responses: { 200: binding('The binding as it is after that.'), ...problems(403, 404, 412, 413) },
        },
        delete: {
          operationId: 'deleteBinding',
          summary: 'Revoke a binding',
          responses: { 204: { description: 'It is revoked.' }, ...problems(403, 404, 412) },
        },
      },
      '/healthz': health('getHealth', 'Whether the process is alive'),
      '/readyz': health('getReadiness', 'Whether the store and the signing key can be used', {
        503: { description: 'They cannot. The log says why.', content: content('Problem', PROBLEM_TYPE) },
      }),
    },
    components: {
      securitySchemes: { key: { type: 'http', scheme: 'bearer', description: 'A secret of "provision.keys".' } },
      schemas: {
        Enrolment: schemaOf(enrolmentBody),
        Amendment: schemaOf(amendmentBody),
        Binding: schemaOf(bindingBody),
        Page: { ...page, properties: { ...page.properties, bindings: { type: 'array', items: named('Binding') } } },
        Problem: schemaOf(problemBody),
      },
    },
  };
}
