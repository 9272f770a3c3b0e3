import { allowed, type Visit } from '../../proxy/visit.ts';
import type { Principal } from '../access/principal.ts';
import { Denial } from '../denial.ts';
import { Json } from '../json.ts';
import { pathProblem } from '../policy/path-safety.ts';
import type { Target } from '../policy/rulebook.ts';
import { Rejection } from '../rejection.ts';
import { jsonArguments } from '../request/arguments.ts';
import { admit, authorize, type Claim, checkInput, checkRequired, NO_CALL, type Permit } from '../request/authorize.ts';
import { variablesOf } from '../request/required-names.ts';
import { AS_TASK, type Handles } from './handles.ts';
import { LISTS } from './lists.ts';
import type { ClientMessage } from './message.ts';
import { Suggestions } from './suggestions.ts';

/** A message that may go upstream. */
export interface Decision {
  readonly principal: Principal;
  readonly permit: Permit;
  /** The message to send. */
  readonly json: Json;
  /** See `Pending.about`. */
  readonly about?: string;
}

type Decide = (visit: Visit, json: Json, handles: Handles) => Promise<Decision>;

const LIFECYCLE = [
  'initialize',
  'server/discover',
  'ping',
  'logging/setLevel',
  'notifications/initialized',
  'notifications/cancelled',
  'notifications/progress',
  'notifications/roots/list_changed',
  'notifications/tasks/status',
];

const METHODS: ReadonlyMap<string, Decide> = new Map<string, Decide>([
  ...[...LIFECYCLE, ...LISTS.keys()].map((method) => [method, lifecycle] as const),
  ['tools/call', (visit, json) => call(visit, json, 'tool')],
  ['prompts/get', (visit, json) => call(visit, json, 'prompt')],
  ...['read', 'subscribe', 'unsubscribe'].map((verb) => [`resources/${verb}`, resource] as const),
  ...['get', 'result', 'update', 'cancel'].map((verb) => [`tasks/${verb}`, task] as const),
  ['completion/complete', completion],
  ['subscriptions/listen', listen],
]);

/** Authorizes a message by its method, or throws the denial. */
export async function decide(visit: Visit, { method, json }: ClientMessage, handles: Handles): Promise<Decision> {
  const decideMethod = method === undefined ? lifecycle : METHODS.get(method);
  visit.tool = method ?? 'response';
  if (decideMethod) {
    visit.ruleName = visit.tool;
    return decideMethod(visit, json, handles);
  }
  await visit.principal();
  throw new Denial('unknown-method');
}

/** Judges again what an earlier call was allowed on. */
export async function readmit(visit: Visit, claim: Claim): Promise<Omit<Decision, 'json'>> {
  if (claim.uses.length > 0) visit.asksFor('', claim.uses);
  const principal = await visit.principal();
  return { principal, permit: allowed(admit(visit.rulebook, principal, claim)) };
}

async function lifecycle(visit: Visit, json: Json): Promise<Decision> {
  return { ...(await readmit(visit, NO_CALL)), json };
}

async function call(visit: Visit, json: Json, kind: 'tool' | 'prompt'): Promise<Decision> {
  const name = requireString(json, 'params', 'name');
  const given = jsonArguments(optionalObject(json, 'params', 'arguments'));
  const targets = visit.rulebook.named(kind, name);
  visit.asksFor(name, targets);
  const principal = await visit.principal();
  const permit = allowed(authorize(visit.rulebook, principal, { targets, arguments: given, carrier: 'json' }));
  const injected = permit.injected && Json.object(permit.injected.map((each) => [each.name, each.value]));
  return {
    principal,
    permit,
    json: injected ? json.with(['params', 'arguments'], injected) : json,
    about: json.get('params', 'task')?.isObject ? AS_TASK : '',
  };
}

async function resource(visit: Visit, json: Json): Promise<Decision> {
  const uri = requireString(json, 'params', 'uri');
  const targets = resourceTargets(visit, uri);
  visit.asksFor(uri, targets);
  const principal = await visit.principal();
  return { principal, permit: permitResource(visit, principal, targets), json };
}

async function task(visit: Visit, json: Json, handles: Handles): Promise<Decision> {
  const { handle, claim } = handles.openTask(requireString(json, 'params', 'taskId'));
  return { ...(await readmit(visit, claim)), json: json.with(['params', 'taskId'], Json.of(handle)), about: handle };
}

async function completion(visit: Visit, json: Json): Promise<Decision> {
  const isPrompt = requireString(json, 'params', 'ref', 'type') === 'ref/prompt';
  const name = requireString(json, 'params', 'ref', isPrompt ? 'name' : 'uri');
  const about = requireString(json, 'params', 'argument', 'name');
  const context = jsonArguments(optionalObject(json, 'params', 'context', 'arguments'));
  const targets = visit.rulebook.named(isPrompt ? 'prompt' : 'resource', name);
  visit.asksFor(name, targets);
  const principal = await visit.principal();
  if (targets.length === 0) throw new Denial('undeclared');
  const uses = targets.map(({ rule }) => ({ rule, waived: [] }));
  const named = uses.flatMap((use) => {
    const suggestions = new Suggestions(visit.rulebook, principal.slice, use);
    const parts = use.rule.require
      .map(variablesOf)
      .filter((variables) => variables.includes(about))
      .flat();
    const foreign = context.find(({ name: key, value }) => parts.includes(key) && !suggestions.mayShow(key, value));
    // A name of which one part is being completed cannot be whole yet. Any other must be.
    const require = use.rule.require.filter((template) => !variablesOf(template).includes(about));
    const names = [
      checkInput(visit.rulebook, principal, use, context),
      checkRequired(principal, { ...use.rule, require }, context),
    ].flatMap(allowed);
    if (foreign) throw new Denial('argument-outside-slice', { key: foreign.name, slug: foreign.value.scalar });
    return names;
  });
  return { principal, permit: allowed(admit(visit.rulebook, principal, { uses, named })), json, about };
}

async function listen(visit: Visit, json: Json, handles: Handles): Promise<Decision> {
  const resources = stringsOf(json, 'resourceSubscriptions').map((uri) => resourceTargets(visit, uri));
  const tasks = stringsOf(json, 'taskIds').map((sealed) => handles.openTask(sealed));
  const { principal, permit } = await readmit(visit, NO_CALL);
  for (const targets of resources) permitResource(visit, principal, targets);
  for (const { claim } of tasks) allowed(admit(visit.rulebook, principal, claim));
  const taskIds = Json.of(tasks.map(({ handle }) => handle));
  return {
    principal,
    permit,
    json: tasks.length > 0 ? json.with(['params', 'notifications', 'taskIds'], taskIds) : json,
  };
}

function resourceTargets({ rulebook }: Visit, uri: string): Target[] {
  const problem = pathProblem(uri);
  if (problem) throw new Rejection(400, `The resource URI holds ${problem}.`);
  return rulebook.resource(uri);
}

function permitResource({ rulebook }: Visit, principal: Principal, targets: readonly Target[]): Permit {
  return allowed(authorize(rulebook, principal, { targets, arguments: [], carrier: 'json' }));
}

function requireString(json: Json, ...path: string[]): string {
  const value = json.get(...path)?.string;
  if (value === undefined) throw new Rejection(400, `"${path.join('.')}" must be a string.`);
  return value;
}

function optionalObject(json: Json, ...path: string[]): Json | undefined {
  const value = json.get(...path);
  if (!value || value.raw === 'null') return undefined;
  if (!value.isObject) throw new Rejection(400, `"${path.join('.')}" must be an object.`);
  return value;
}

function stringsOf(json: Json, key: string): string[] {
  const list = json.get('params', 'notifications', key);
  if (!list || list.raw === 'null') return [];
  const strings = list.items.map((item) => item.string);
  if (list.isArray && strings.every((each) => each !== undefined)) return strings;
  throw new Rejection(400, `"params.notifications.${key}" must be an array of strings.`);
}
