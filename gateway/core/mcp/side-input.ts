import { allowed, type Visit } from '../../proxy/visit.ts';
import { Denial } from '../denial.ts';
import { foldCase } from '../fold-case.ts';
import { Json } from '../json.ts';
import type { Rule } from '../policy/policy.ts';
import { Rejection } from '../rejection.ts';
import { type Argument, jsonArguments, occurrences, pathArguments } from '../request/arguments.ts';
import { admit, checkInput, checkRequired } from '../request/authorize.ts';
import { variablesOf } from '../request/required-names.ts';
import type { Handles } from './handles.ts';
import { decodeHeaderValue } from './header-value.ts';
import { RELATED_TASK } from './message.ts';
import type { Decision } from './methods.ts';

const MIRRORED = /^mcp[-_]param[-_](.*)/;

/**
 * Deals with what any message may carry besides its arguments: a form that the user filled in, arguments mirrored in
 * headers, a request state and a related task. Gives the message to send, with the upstream's own handles in it.
 */
export function admitSideInput(visit: Visit, decision: Decision, handles: Handles): Json {
  const { principal, permit, json } = decision;
  const input = [...formAnswers(json), ...mirroredArguments(visit)];
  if (input.length > 0) {
    for (const use of permit.uses.length > 0 ? permit.uses : [undefined]) {
      allowed(checkInput(visit.rulebook, principal, use, input));
      if (use) allowed(checkRequired(principal, requiredOf(use.rule, input), overlaid(json, input)));
    }
  }
  return openRelatedTask(visit, { ...decision, json: openRequestState(visit, decision, handles) }, handles);
}

/** The part of a rule that this input bears on. */
function requiredOf({ require, needs }: Rule, input: readonly Argument[]): Pick<Rule, 'require' | 'needs'> {
  const isGiven = (variable: string) => occurrences(input, variable).length > 0;
  return { needs, require: require.filter((template) => variablesOf(template).some(isGiven)) };
}

/** The call's arguments, with the input's values in their place. A header's name has lost its letter case. */
function overlaid(json: Json, input: readonly Argument[]): Argument[] {
  const given = jsonArguments(json.get('params', 'arguments'));
  const replaced = given.flatMap((argument) => {
    const others = occurrences(input, argument.name).map(({ value }) => ({ ...argument, value }));
    return others.length > 0 ? others : [argument];
  });
  return [...replaced, ...input];
}

/** The answers to elicitations, whether sent as a response or with a retry. */
function formAnswers(json: Json): Argument[] {
  const responses = json.get('params', 'inputResponses');
  if (responses?.isArray) throw new Rejection(400, '"params.inputResponses" must be an object.');
  return [json.get('result'), ...(responses?.members.values() ?? [])].flatMap((response) => {
    const members = jsonArguments(response);
    const isForm = members.some(({ name }) => foldCase(name) === 'action');
    return isForm
      ? members.flatMap(({ name, value }) => (foldCase(name) === 'content' ? jsonArguments(value) : []))
      : [];
  });
}

/** CGI-style servers read `-` and `_` in a header's name as the same, so a header counts under each spelling. */
function mirroredArguments(visit: Visit): Argument[] {
  return Object.keys(visit.headers).flatMap((header) => {
    const name = MIRRORED.exec(header)?.[1];
    if (name === undefined) return [];
    const value = decodeHeaderValue(visit.header(header) ?? '');
    const spellings = new Set([name, name.replaceAll('-', '_'), name.replaceAll('_', '-')]);
    return pathArguments(Array.from(spellings, (spelling) => [spelling, value]));
  });
}

function openRequestState(visit: Visit, { principal, permit, json }: Decision, handles: Handles): Json {
  const sealed = json.get('params', 'requestState');
  if (!sealed || sealed.raw === 'null') return json;
  const { handle, claim } = handles.openState(sealed.string ?? '');
  if (claim.uses[0]?.rule !== permit.uses[0]?.rule) {
    throw new Denial('bad-seal', { reason: 'the request state is of another tool' });
  }
  allowed(admit(visit.rulebook, principal, claim));
  return json.with(['params', 'requestState'], Json.of(handle));
}

function openRelatedTask(visit: Visit, { principal, json }: Decision, handles: Handles): Json {
  const path = [json.members.has('method') ? 'params' : 'result', '_meta', RELATED_TASK];
  const related = json.get(...path);
  if (!related) return json;
  const sealed = related.get('taskId')?.string ?? '';
  // A client may run tasks too, and name those in its responses and notifications.
  if (!visit.pendingId && !handles.isTask(sealed)) return json.with(path, undefined);
  const { handle, claim } = handles.openTask(sealed);
  allowed(admit(visit.rulebook, principal, claim));
  return json.with([...path, 'taskId'], Json.of(handle));
}
