import { stringify, type Token } from 'path-to-regexp';
import { z } from 'zod';
import { readYamlFile } from '../../../config/yaml-file.ts';
import { METHODS } from '../../../core/policy/route.ts';
import { dereference, membersOf, type Offer, propertyNames } from './offer.ts';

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
      return {
        kind: 'tool',
        name: unusedName(String(operation.operationId || fallback), taken),
        description: typeof description === 'string' ? description : undefined,
        readOnly: method === 'GET' || method === 'HEAD',
        route: `${method} ${routePath(base.replace(/\/$/, '') + path)}`,
        ...inputsOf(item, operation, document),
      };
    });
  });
}

function inputsOf(item: Members, operation: Members, document: Document): Pick<Offer, 'arguments' | 'form'> {
  const parameters = [item.parameters ?? [], operation.parameters ?? []]
    .flat()
    .map((each) => dereference(each, document));
  const content = membersOf(dereference(operation.requestBody, document).content);
  const named = parameters.filter((parameter) => ['path', 'query', 'formData'].includes(String(parameter.in)));
  const bodies = [...parameters.filter((parameter) => parameter.in === 'body'), ...Object.values(content)];
  const inBodies = bodies.flatMap((body) => propertyNames(membersOf(body).schema, document));
  const takesForm = FORM in content || parameters.some((parameter) => parameter.in === 'formData');
  return {
    arguments: [...new Set([...named.map(({ name }) => String(name)), ...inBodies])],
    form: takesForm && !('application/json' in content),
  };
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

/** `/pets/{id}` as `/pets/:id`, with whatever is special in a route escaped. */
function routePath(path: string): string {
  const parts = path.split(/\{([^{}]+)\}/);
  const tokens = parts.map(
    (part, at): Token => (at % 2 === 1 ? { type: 'param', name: part } : { type: 'text', value: encodeSpaces(part) }),
  );
  return stringify({ tokens });
}

function encodeSpaces(text: string): string {
  return text.replace(/\s/g, encodeURIComponent);
}

function unusedName(wanted: string, taken: Set<string>): string {
  let name = wanted;
  for (let count = 2; taken.has(name); count++) name = `${wanted}_${count}`;
  taken.add(name);
  return name;
}
