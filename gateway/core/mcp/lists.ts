import type { Principal } from '../access/principal.ts';
import type { ProtocolKey } from '../answer/checked.ts';
import type { Inspection } from '../answer/inspection.ts';
import { Denial } from '../denial.ts';
import { Json } from '../json.ts';
import { pathProblem } from '../policy/path-safety.ts';
import type { Policy, Rule } from '../policy/policy.ts';
import type { Rulebook } from '../policy/rulebook.ts';
import type { Use } from '../policy/watchlists.ts';
import { isAccepted } from '../request/accepts.ts';
import { admit, authorize, inputOf } from '../request/authorize.ts';
import { STEP_LENGTH, type Work } from '../work.ts';
import { filterSchema } from './schema-filter.ts';
import { Suggestions } from './suggestions.ts';

const SCHEMAS = ['inputSchema', 'outputSchema'];

export interface List {
  /** The member of the result that holds the entries. */
  readonly key: ProtocolKey;
  /** Whether no entry could ever be shown, so that the upstream need not be asked. */
  isEmpty(policy: Policy): boolean;
  /** An entry as the caller may see it, if it may. */
  show(entry: Json, rulebook: Rulebook, principal: Principal): Json | undefined;
}

const noResources = ({ resources }: Policy) => resources.length === 0;

/** MCP's lists, by method. */
export const LISTS: ReadonlyMap<string, List> = new Map<string, List>([
  ['tools/list', { key: 'tools', isEmpty: ({ tools }) => tools.size === 0, show: byName('tool', 'name') }],
  ['prompts/list', { key: 'prompts', isEmpty: ({ prompts }) => prompts.size === 0, show: byName('prompt', 'name') }],
  [
    'resources/templates/list',
    { key: 'resourceTemplates', isEmpty: noResources, show: byName('resource', 'uriTemplate') },
  ],
  [
    'resources/list',
    {
      key: 'resources',
      isEmpty: noResources,
      show: (entry, rulebook, principal) => (mayRead(rulebook, principal, entry.get('uri')) ? entry : undefined),
    },
  ],
  // The upstream sees one client, so its list would hold everybody's tasks.
  ['tasks/list', { key: 'tasks', isEmpty: () => true, show: () => undefined }],
]);

export function mayRead(rulebook: Rulebook, principal: Principal, uri: Json | undefined): boolean {
  const text = uri?.string;
  if (text === undefined || pathProblem(text)) return false;
  const targets = rulebook.resource(text);
  const decision = authorize(rulebook, principal, inputOf(targets));
  if (decision instanceof Denial) return false;
  // Under `each`, only its contents tell whose a resource is, unless its URI names a stream.
  const isUnknown = targets.some(({ rule, parameters }) => rule.each.length > 0 && parameters.length > 0);
  return !isUnknown || decision.named.length > 0 || principal.slice.coversEverything('read');
}

/** The entries that a caller may see, and the same as the boundary check is to see them. */
export function* shownList(list: List, entries: Json, { rulebook, principal }: Inspection): Work<[Json, Json]> {
  const show = (entry: Json) => list.show(entry, rulebook, principal);
  if (!entries.isArray) {
    const shown = entries.map(show);
    return [shown, shown.map(withoutSchemas)];
  }
  const [shown, toCheck]: [Json[], Json[]] = [[], []];
  for (const each of entries.eachItem()) {
    const entry = show(each);
    if (entry && shown.push(entry)) toCheck.push(withoutSchemas(entry));
    if (entries.raw.length > STEP_LENGTH) yield;
  }
  return [Json.array(shown), Json.array(toCheck)];
}

/**
 * The schemas have been checked as schemas; walked as data, the word
 * `type` under a key of `watch_names` would count as a stream.
 */
function withoutSchemas(entry: Json): Json {
  return entry.map((value, key) => (SCHEMAS.includes(key) && value.isObject ? undefined : value));
}

/** Filters a schema by the keys that a rule watches or, with none, by every rule's. */
export function shownSchema(schema: Json, rulebook: Rulebook, { slice }: Principal, use: Use | undefined): Json {
  return slice.coversEverything('read') ? schema : filterSchema(schema, new Suggestions(rulebook, slice, use));
}

/** A completion's values, without foreign streams. Its counts go too, since they would count those. */
export function shownCompletion(completion: Json, argument: string, suggestions: Suggestions): Json {
  if (!suggestions.watches(argument)) return completion;
  const values = completion.get('values')?.items.filter((value) => suggestions.mayShow(argument, value));
  return Json.object([['values', Json.array(values ?? [])]]);
}

function byName(kind: Rule['kind'], nameKey: string): List['show'] {
  return (entry, rulebook, principal) => {
    const uses = rulebook.named(kind, entry.get(nameKey)?.string ?? '').map(({ rule }) => ({ rule, waived: [] }));
    const [use] = uses;
    if (!use || admit(rulebook, principal, { uses, named: [] }) instanceof Denial) return undefined;
    const takes = (name: string | undefined) =>
      uses.every(({ rule }) => isAccepted(rule, name ?? '', rulebook.parametersOf(rule)));
    return entry.map((value, key) => {
      // A prompt lists its arguments by name.
      if (key === 'arguments' && value.isArray)
        return value.map((each) => (takes(each.get('name')?.string) ? each : undefined));
      if (!SCHEMAS.includes(key)) return value;
      return shownSchema(key === 'inputSchema' ? withOnly(takes, value) : value, rulebook, principal, use);
    });
  };
}

function withOnly(takes: (name: string | undefined) => boolean, schema: Json): Json {
  return schema.map((value, keyword) => {
    if (keyword === 'properties') return value.map((each, name) => (takes(name) ? each : undefined));
    return keyword === 'required' ? value.map((name) => (takes(name.string) ? name : undefined)) : value;
  });
}
