import { unescape as decodeEscapes } from 'node:querystring';
import type { Json } from '../json.ts';
import type { Suggestions } from './suggestions.ts';

/** Keywords that hold one value of what the schema describes, and those that hold several. */
const VALUE = new Set(['default', 'const', 'example']);
const VALUES = new Set(['enum', 'examples']);
/** Keywords that hold a schema, or a list of them, for the same value or its items. */
const SAME_VALUE = new Set(
  'allOf anyOf oneOf not if then else items prefixItems additionalItems unevaluatedItems contains propertyNames'.split(
    ' ',
  ),
);
/** Keywords that hold a schema, or schemas by name, for other values. */
const OTHER_VALUE = new Set(['additionalProperties', 'unevaluatedProperties', 'contentSchema']);
const BY_NAME = new Set(['$defs', 'definitions', 'patternProperties', 'dependentSchemas']);
/** Keywords whose text is no stream's name, even under a policy that watches a key of that name. */
const OWN_WORDS = new Set(['type', 'title', 'description', 'format', 'required', 'dependentRequired']);

/** Takes out of a JSON Schema every suggested value that names a stream outside the slice. */
export function filterSchema(schema: Json, suggestions: Suggestions): Json {
  const filter = new SchemaFilter(suggestions);
  // A definition counts as watched once a watched property refers to it, which may be found only after it.
  for (;;) {
    const known = filter.referred.size;
    const filtered = filter.schema(schema, '', '#');
    if (filter.referred.size === known) return filtered;
  }
}

class SchemaFilter {
  /** The watched key that each reference stands under. */
  readonly referred = new Map<string, string>();

  constructor(private readonly suggestions: Suggestions) {}

  /** `under` is the property that the schema describes, and `pointer` its place. */
  schema(schema: Json, under: string, pointer: string): Json {
    if (!schema.isObject) return schema;
    const names = [pointer, `#${schema.get('$anchor')?.string}`, schema.get('$id')?.string];
    const key = names.map((name) => this.referred.get(name ?? '')).find(Boolean) ?? under;
    const reference = schema.get('$ref')?.string;
    if (reference && this.suggestions.watches(key)) this.referred.set(decodeEscapes(reference), key);

    const filtered = schema.map((value, keyword) => this.#keyword(keyword, value, key, `${pointer}/${keyword}`));
    if (filtered.get('enum')?.raw === schema.get('enum')?.raw) return filtered;
    // Labels such as `enumNames` run beside the values.
    return filtered.map((value, keyword) => (keyword !== 'enum' && /enum/i.test(keyword) ? undefined : value));
  }

  #keyword(keyword: string, value: Json, key: string, pointer: string): Json | undefined {
    const suggestions = this.suggestions;
    const shown = (under: string) => (each: Json) => (suggestions.mayShow(under, each) ? each : undefined);
    const inner = (each: Json, under: string, name: string) =>
      this.schema(each, under, `${pointer}/${name.replaceAll('~', '~0').replaceAll('/', '~1')}`);

    if (VALUES.has(keyword) && value.isArray) return unlessEmptied(value, value.map(shown(key)));
    if (VALUE.has(keyword) || VALUES.has(keyword)) return shown(key)(value);
    if (keyword === 'properties' && value.isObject) {
      const isForeign = (name: string) => suggestions.watchesNames(key) && !suggestions.holds(name);
      return value.map((each, name) => (isForeign(name) ? undefined : inner(each, name, name)));
    }
    if (BY_NAME.has(keyword) && value.isObject) return value.map((each, name) => inner(each, '', name));
    if (OTHER_VALUE.has(keyword) && value.isObject) return this.schema(value, '', pointer);
    if (SAME_VALUE.has(keyword) && value.isObject) return this.schema(value, key, pointer);
    if (SAME_VALUE.has(keyword) && value.isArray) {
      // A choice such as `{ const, title }` goes as a whole.
      const choices = value.map((each, index) => {
        const choice = inner(each, key, index);
        return ['const', 'enum'].some((word) => each.get(word) && !choice.get(word)) ? undefined : choice;
      });
      return unlessEmptied(value, choices);
    }
    return shown(OWN_WORDS.has(keyword) ? '' : keyword)(value);
  }
}

/** An empty `enum` or `oneOf` is no valid schema. */
function unlessEmptied(before: Json, after: Json): Json | undefined {
  return after !== before && after.items.length === 0 ? undefined : after;
}
