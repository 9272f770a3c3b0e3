import { z } from 'zod';

type JsonSchema = z.core.JSONSchema.JSONSchema;

/** In a file, any value at all. It is read as JSON text, so that numbers stay as they are written. */
export const jsonText = z.string().meta({ contentMediaType: 'application/json' });

/**
 * What a validator accepts at one place in a file. YAML guesses a scalar's type from its looks; this is what lets the
 * reader take `007` as a name where a name belongs.
 */
export class Shape {
  readonly #choices: readonly JsonSchema[];

  private constructor(schemas: readonly unknown[]) {
    this.#choices = schemas.flatMap(choicesOf);
  }

  static of(schema: z.ZodType): Shape {
    return new Shape([z.toJSONSchema(schema, { io: 'input', unrepresentable: 'any' })]);
  }

  get isJsonText(): boolean {
    return this.#choices.some((choice) => choice.contentMediaType === 'application/json');
  }

  /** A value whose variables only another command reads. */
  get isWithheld(): boolean {
    return this.#choices.some((choice) => choice.writeOnly);
  }

  /** The keys of a map that takes no others. */
  get knownKeys(): string[] | undefined {
    const maps = this.#choices.filter((choice) => choice.type === 'object');
    if (maps.length === 0 || maps.some((map) => map.additionalProperties !== false)) return undefined;
    return [...new Set(maps.flatMap((map) => Object.keys(map.properties ?? {})))];
  }

  takes(type: string): boolean {
    return this.#choices.some((choice) =>
      [choice.type].flat().some((own) => own?.replace('integer', 'number') === type),
    );
  }

  item(): Shape {
    return new Shape(this.#choices.map((choice) => choice.items));
  }

  member(key: string): Shape {
    return new Shape(
      this.#choices.map(({ properties = {}, additionalProperties }) =>
        Object.hasOwn(properties, key) ? properties[key] : additionalProperties,
      ),
    );
  }
}

function choicesOf(schema: unknown): JsonSchema[] {
  if (typeof schema !== 'object' || schema === null) return [];
  const { anyOf, oneOf } = schema as JsonSchema;
  return (anyOf ?? oneOf)?.flatMap(choicesOf) ?? [schema as JsonSchema];
}
