import { z } from 'zod';
import { text } from '../../config/fields.ts';
import { InputError, suggestion } from '../../config/input-error.ts';
import { jsonText } from '../../config/shape.ts';
import { openYamlFile } from '../../config/yaml-file.ts';
import { foldCase } from '../../core/fold-case.ts';
import { Json } from '../../core/json.ts';
import type { Policy, Rule } from '../../core/policy/policy.ts';
import { variablesOf } from '../../core/request/required-names.ts';

/** For each tool, the sets of arguments to call it with. */
export type GivenArguments = ReadonlyMap<string, readonly Json[]>;

const PLACEHOLDER = '{stream}';

const fileSchema = z.record(text, jsonText);

/** Reads the file of `--arguments`: tool names, each with a map of arguments or a list of such maps. */
export function readArguments(file: string, policy: Policy): GivenArguments {
  const { data, lineOf } = openYamlFile(file, fileSchema);
  const entries = Object.entries(data).map(([tool, written]): [string, Json[]] => {
    const fault = (message: string) => new InputError(`${file}:${lineOf([tool])}: ${JSON.stringify(tool)} ${message}`);
    if (!policy.tools.has(tool))
      throw fault(`is not a tool of the policy: ${suggestion(tool, [...policy.tools.keys()])}`);
    const value = Json.ofChecked(written);
    const sets = value.isArray ? value.items : [value];
    if (sets.length === 0 || !sets.every((set) => set.isObject)) {
      throw fault('needs a map of arguments, or a list of such maps');
    }
    return [tool, sets];
  });
  return new Map(entries);
}

/**
 * The arguments of one call as `stream`: those given, and whatever else the policy tells how to fill in. `schema` is
 * the JSON Schema of what the server takes; `missing` is what it requires that is left.
 */
export function argumentsToProbe(rule: Rule, stream: string, given: Json, schema: Json | undefined) {
  const required = schema?.get('required')?.items.flatMap((name) => name.string ?? []) ?? [];
  const offered = [...(schema?.get('properties')?.members.keys() ?? [])];
  const watched = rule.watch.filter((entry) => entry.in !== 'response').map(({ key }) => foldCase(key));
  // An optional filter is left out where it can be, since a server is most likely to leak when it has none.
  const naming = rule.rows === 'arguments' && rule.require.length === 0 ? [...required, ...offered] : required;
  const known: (readonly [string, string])[] = [
    ...naming.filter((name) => watched.includes(foldCase(name))).map((name) => [name, stream] as const),
    ...[...rule.arguments].map(([name, [first = '']]) => [name, first] as const),
    ...rule.require.flatMap((template) => partsOf(template, stream)),
  ];
  // An injected argument is filled in later, by the gateway's own rule.
  const filled = known.filter(([name]) => name !== rule.inject);
  const values = new Map([
    ...filled.map(([name, value]) => [name, typed(value, schema?.get('properties', name, 'type')?.string)] as const),
    ...withStream(given, stream).members,
  ]);
  return { values, missing: required.filter((name) => !values.has(name) && name !== rule.inject) };
}

function typed(value: string, type: string | undefined): Json {
  if (type === 'array') return Json.of([value]);
  const literal = type === 'boolean' || type === 'integer' || type === 'number' ? Json.parse(value, 0) : undefined;
  return literal instanceof Json ? literal : Json.of(value);
}

function withStream(value: Json, stream: string): Json {
  if (value.string?.includes(PLACEHOLDER)) return Json.of(value.string.split(PLACEHOLDER).join(stream));
  return value.map((child) => withStream(child, stream));
}

/** The arguments from which a `require` template would build `stream`, if there are any. */
function partsOf(template: string, stream: string): [string, string][] {
  const variables = variablesOf(template);
  const literals = template.split(/\{[^{}]+\}/).map((literal) => literal.replace(/[\\^$.*+?()[\]|]/g, '\\$&'));
  const found = new RegExp(`^${literals.join(variables.length > 1 ? '([^/]+)' : '(.+)')}$`).exec(stream);
  return found ? variables.map((name, index) => [name, found[index + 1] as string]) : [];
}
