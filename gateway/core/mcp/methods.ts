import type { Principal } from '../access/principal.ts';
import { type Asked, askedFor } from '../call.ts';
import { allowed, Denial, Rejection } from '../denial.ts';
import { Json } from '../json.ts';
import { pathProblem } from '../policy/path-safety.ts';
import type { Rulebook } from '../policy/rulebook.ts';
import type { Use } from '../policy/watchlists.ts';
import { type Argument, argumentsIn, objectOf } from '../request/arguments.ts';
import {
  admit,
  authorize,
  authorizing,
  type Claim,
  checkInput,
  checkRequired,
  type Decision,
  type Input,
  inputOf,
  NO_CALL,
} from '../request/authorize.ts';
import { questionsForForm } from '../request/owner.ts';
import { variablesOf } from '../request/required-names.ts';
import { mapped, type Work } from '../work.ts';
import type { McpRequest } from './call.ts';
import { AS_TASK } from './handles.ts';
import { LISTS } from './lists.ts';
import { sideInput } from './side-input.ts';
import { Suggestions } from './suggestions.ts';

/** A message that may go upstream. */
export interface Decided {
  readonly decision: Decision;
  /** The message to send. */
  readonly json: Json;
  /** See `Pending.about`. */
  readonly about?: string;
}

/** Reads one method's message. `decide` then authorizes it, or throws the denial. */
type Reader = (
  json: Json,
  context: McpRequest,
) => { readonly asked?: Asked; decide(principal: Principal): Decided | Work<Decided> };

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

const READERS: ReadonlyMap<string | undefined, Reader> = new Map<string | undefined, Reader>([
  // A message with no method is the client's response to the server.
  ...[undefined, ...LIFECYCLE, ...LISTS.keys()].map((method) => [method, lifecycle] as const),
  ['tools/call', named('tool')],
  ['prompts/get', named('prompt')],
  ...['read', 'subscribe', 'unsubscribe'].map((verb) => [`resources/${verb}`, resource] as const),
  ...['get', 'result', 'update', 'cancel'].map((verb) => [`tasks/${verb}`, task] as const),
  ['completion/complete', completion],
  ['subscriptions/listen', listen],
]);

/** Nothing for a method that the gateway cannot check. */
export function readerOf(method: string | undefined): Reader | undefined {
  return READERS.get(method);
}

/** What a request asks for when it takes up an earlier call. */
export function askedBy({ uses }: Claim): Asked {
  // To ask after a call is not to make it again, so it has no targets.
  return uses.length > 0 ? { ...askedFor('', uses), targets: undefined } : {};
}

function lifecycle(json: Json, { rulebook }: McpRequest): ReturnType<Reader> {
  return { decide: (principal) => ({ decision: allowed(admit(rulebook, principal, NO_CALL)), json }) };
}

function named(kind: 'tool' | 'prompt'): Reader {
  return (json, context) => {
    const name = requireString(json, 'params', 'name');
    const [targets, given] = [context.rulebook.named(kind, name), optionalObject(json, 'params', 'arguments')];
    return {
      asked: askedFor(name, targets),
      decide: (principal) => decideNamed(json, context, principal, targets, given),
    };
  };
}

function* decideNamed(
  json: Json,
  { rulebook, request }: McpRequest,
  principal: Principal,
  targets: Input['targets'],
  given: Json | undefined,
): Work<Decided> {
  const asks = targets.some(({ rule }) => rule.owner.length > 0);
  const beside = asks ? sideInput(json, request.headers).map((each) => ({ ...each, aside: true })) : [];
  const input: Input = { targets, arguments: yield* argumentsIn(given), carrier: 'json', beside };
  const decision = allowed(yield* authorizing(rulebook, principal, input));
  const injected = decision.injected && (yield* objectOf(decision.injected));
  const about = json.get('params', 'task')?.isObject ? AS_TASK : '';
  return { decision, json: injected ? json.with(['params', 'arguments'], injected) : json, about };
}

function resource(json: Json, { rulebook }: McpRequest): ReturnType<Reader> {
  const uri = requireString(json, 'params', 'uri');
  const input = resourceInput(rulebook, uri);
  return {
    asked: askedFor(uri, input.targets),
    decide: (principal) => ({ decision: allowed(authorize(rulebook, principal, input)), json }),
  };
}

function task(json: Json, { rulebook, handles, request }: McpRequest): ReturnType<Reader> {
  const { handle, claim } = handles.openTask(requireString(json, 'params', 'taskId'));
  const opened = json.with(['params', 'taskId'], Json.of(handle));
  return {
    asked: askedBy(claim),
    decide(principal) {
      const admitted = allowed(admit(rulebook, principal, claim));
      const questions = claim.uses.flatMap(({ rule }) =>
        principal.slice.coversEverything(rule.needs) ? [] : questionsForForm(rule, sideInput(json, request.headers)),
      );
      return { decision: { ...admitted, questions }, json: opened, about: handle };
    },
  };
}

function completion(json: Json, { rulebook }: McpRequest): ReturnType<Reader> {
  const isPrompt = requireString(json, 'params', 'ref', 'type') === 'ref/prompt';
  const name = requireString(json, 'params', 'ref', isPrompt ? 'name' : 'uri');
  const about = requireString(json, 'params', 'argument', 'name');
  const given = optionalObject(json, 'params', 'context', 'arguments');
  const uses = rulebook.named(isPrompt ? 'prompt' : 'resource', name).map(({ rule }) => ({ rule, waived: [] }));

  function* namedIn(context: readonly Argument[], use: Use, principal: Principal): Work<string[]> {
    const suggestions = new Suggestions(rulebook, principal.slice, use);
    const parts = use.rule.require
      .map(variablesOf)
      .filter((variables) => variables.includes(about))
      .flat();
    const foreign = context.find(({ name: key, value }) => parts.includes(key) && !suggestions.mayShow(key, value));
    // A name of which one part is being completed cannot be whole yet. Any other must be.
    const require = use.rule.require.filter((template) => !variablesOf(template).includes(about));
    const names = [
      yield* checkInput(rulebook, principal, use, context),
      checkRequired(principal, { ...use.rule, require }, context),
    ].flatMap(allowed);
    if (foreign) throw new Denial('argument-outside-slice', { key: foreign.name, slug: foreign.value.scalar });
    return names;
  }

  return {
    asked: askedFor(name, uses),
    *decide(principal) {
      if (uses.length === 0) throw new Denial('undeclared');
      const context = yield* argumentsIn(given);
      let named: string[] = [];
      for (const use of uses) named = named.concat(yield* namedIn(context, use, principal));
      return { decision: allowed(admit(rulebook, principal, { uses, named })), json, about };
    },
  };
}

function listen(json: Json, { rulebook, handles }: McpRequest): ReturnType<Reader> {
  return {
    *decide(principal) {
      const resources = yield* mapped(stringsOf(json, 'resourceSubscriptions'), (uri) => resourceInput(rulebook, uri));
      const tasks = yield* mapped(stringsOf(json, 'taskIds'), (sealed) => handles.openTask(sealed));
      const taskIds = Json.of(tasks.map(({ handle }) => handle));
      const decision = allowed(admit(rulebook, principal, NO_CALL));
      yield* mapped(resources, (input) => void allowed(authorize(rulebook, principal, input)));
      yield* mapped(tasks, ({ claim }) => void allowed(admit(rulebook, principal, claim)));
      return { decision, json: tasks.length > 0 ? json.with(['params', 'notifications', 'taskIds'], taskIds) : json };
    },
  };
}

function resourceInput(rulebook: Rulebook, uri: string): Input {
  const problem = pathProblem(uri);
  if (problem) throw new Rejection(400, `The resource URI holds ${problem}.`);
  return inputOf(rulebook.resource(uri));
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

function* stringsOf(json: Json, key: string): Iterable<string> {
  const list = json.get('params', 'notifications', key);
  if (!list || list.raw === 'null') return;
  const refusal = new Rejection(400, `"params.notifications.${key}" must be an array of strings.`);
  if (!list.isArray) throw refusal;
  for (const { string } of list.eachItem()) {
    if (string === undefined) throw refusal;
    yield string;
  }
}
