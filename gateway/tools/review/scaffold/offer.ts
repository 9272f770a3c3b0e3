/** Something that the upstream offers: an entry of one of its MCP lists, or an OpenAPI operation. */
export interface Offer {
  readonly kind: 'tool' | 'prompt' | 'resource';
  /** For a resource, its URI or template. */
  readonly name: string;
  readonly description: string | undefined;
  /** At any depth. */
  readonly arguments: readonly string[];
  /** Whether the upstream says that it changes nothing. */
  readonly readOnly: boolean;
  readonly route?: string;
  readonly form?: boolean;
}

const SUBSCHEMAS = ['items', 'prefixItems', 'additionalProperties', 'allOf', 'anyOf', 'oneOf'];

/** The members of an object; none for any other value. */
export function membersOf(value: unknown): Record<string, unknown> {
  return typeof value === 'object' && value !== null ? (value as Record<string, unknown>) : {};
}

/** What a `$ref` within `root` points to; any other value as it is. Nothing is ever fetched. */
export function dereference(value: unknown, root: unknown): Record<string, unknown> {
  const { $ref } = membersOf(value);
  if (typeof $ref !== 'string' || !$ref.startsWith('#/')) return membersOf(value);
  const steps = $ref.split('/').slice(1);
  return membersOf(steps.reduce((at, step) => membersOf(at)[step.replaceAll('~1', '/').replaceAll('~0', '~')], root));
}

/** The names of a JSON Schema's properties, at any depth. */
export function propertyNames(schema: unknown, root: unknown = schema): string[] {
  const names = new Set<string>();
  // A set that grows while it is read visits each schema once, however they refer to each other.
  const schemas = new Set([schema]);
  for (const each of schemas) {
    const members = membersOf(each);
    if (members.$ref) schemas.add(dereference(each, root));
    for (const [name, property] of Object.entries(membersOf(members.properties))) {
      names.add(name);
      schemas.add(property);
    }
    for (const inner of SUBSCHEMAS.flatMap((keyword) => members[keyword])) schemas.add(inner);
  }
  return [...names];
}
