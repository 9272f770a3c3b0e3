import { z } from 'zod';
import { readYamlFile } from '../../../config/yaml-file.ts';
import { METHODS } from '../../../core/policy/route.ts';
import { answerOf, dereference, membersOf, propertyNames, topLevelNames } from './json-schema.ts';
import type { Answer, Offer } from './offer.ts';
import { routePath } from './route-path.ts';

const FORM = 'application/x-www-form-urlencoded';

const documentSchema = z.looseObject({
  paths: z.record(z.string(), z.unknown(), 'an OpenAPI document lists its operations here: name such a file'),
  /** Swagger 2's way to say what `servers` does. */
  basePath: z.string().optional(),
});

type Document = z.output<typeof documentSchema>;
type Members = Record<string, unknown>;

/** One tool for each operation of an OpenAPI 3 or Swagger 2 document. */
export function readOpenApi(file: string): Offer[] {
  const document = readYamlFile(file, documentSchema);
  const taken = new Set<string>();
  const paths = Object.entries(document.paths).filter(([path]) => path.startsWith('/'));
  return paths.flatMap(([path, written]) => {
    const item = dereference(written, document);
    return METHODS.filter((method) => item[method.toLowerCase()]).map((method): Offer => {
      const operation = membersOf(item[method.toLowerCase()]);
      const base = basePath(operation.servers ?? item.servers ?? document.servers) ?? document.basePath ?? '';
      const fallback = `${method.toLowerCase()}${path}`.replace(/\W+/g, '_').replace(/_$/, '');
      const description = operation.summary ?? operation.description;
      const parameters = [item.parameters ?? [], operation.parameters ?? []]
        .flat()
        .map((each) => dereference(each, document));
      const prefix = base.replace(/\/$/, '');
      const others = paths.map(([other]) => prefix + other);
      return {
        kind: 'tool',
        name: unusedName(String(operation.operationId || fallback), taken),
        description: typeof description === 'string' ? description : undefined,
        readOnly: method === 'GET' || method === 'HEAD',
        route: `${method} ${routePath(prefix + path, parameters.filter(holdsSlashes).map(nameOf), others)}`,
        tags: [operation.tags ?? []].flat().map(String),
        answer: successOf(operation, document),
        ...inputsOf(parameters, operation, document),
      };
    });
  });
}

function inputsOf(
  parameters: readonly Members[],
  operation: Members,
  document: Document,
): Pick<Offer, 'arguments' | 'takes' | 'form'> {
  const content = membersOf(dereference(operation.requestBody, document).content);
  const named = parameters.filter((parameter) => ['path', 'query', 'formData'].includes(String(parameter.in)));
  const bodies = [...parameters.filter((parameter) => parameter.in === 'body'), ...Object.values(content)];
  const inBodies = (namesOf: typeof propertyNames) =>
    bodies.flatMap((body) => namesOf(membersOf(body).schema, document));
  const beyondPath = named.filter((parameter) => parameter.in !== 'path');
  const takesForm = FORM in content || parameters.some((parameter) => parameter.in === 'formData');
  return {
    arguments: [...new Set([...named.map(nameOf), ...inBodies(propertyNames)])],
    takes: [...new Set([...beyondPath.map(nameOf), ...inBodies(topLevelNames)])],
    form: takesForm && !('application/json' in content),
  };
}

function nameOf({ name }: Members): string {
  return String(name);
}

function holdsSlashes(parameter: Members): boolean {
  const { format } = membersOf(parameter.schema ?? parameter);
  const isMarked = parameter['x-multi-segment'] === true || parameter.allowReserved === true || format === 'path';
  return parameter.in === 'path' && isMarked;
}

function successOf({ responses }: Members, document: Document): Answer | undefined {
  const response = dereference(membersOf(responses)[200], document);
  const json = Object.entries(membersOf(response.content)).find(([type]) => type.includes('json'))?.[1];
  return answerOf(membersOf(json ?? response).schema, document);
}

/** The path of the first server's URL, with its variables at their defaults. */
function basePath(servers: unknown): string | undefined {
  const { url, variables } = membersOf(membersOf(servers)[0]);
  if (typeof url !== 'string') return undefined;
  const filled = url.replace(/\{([^{}]+)\}/g, (variable, name: string) =>
    String(membersOf(membersOf(variables)[name]).default ?? variable),
  );
  return filled.replace(/^(?:[^/]*\/\/)?[^/]*/, '');
}

function unusedName(wanted: string, taken: Set<string>): string {
  let name = wanted;
  for (let count = 2; taken.has(name); count++) name = `${wanted}_${count}`;
  taken.add(name);
  return name;
}
