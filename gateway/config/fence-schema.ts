// The keys of a policy that fence a server which knows nothing of tenants.

import { z } from 'zod';
import { Json, stringsIn } from '../core/json.ts';
import { readTarget } from '../core/request/request.ts';
import { fill, variablesOf } from '../core/request/required-names.ts';
import { checkedText, complain, listOf, POINTER, POINTER_ADVICE, text } from './fields.ts';
import { jsonText } from './shape.ts';

/** Text that switches a check on where it is found. Pasted with a stray character, it would never be found. */
export const sought = checkedText((value) =>
  /^[‘“„\u00a0\u200b\ufeff]|[\u00a0\u200b\ufeff]$/.test(value)
    ? 'has curly quotes or an invisible space around it, as pasted text does, and would match nothing: retype it'
    : undefined,
).min(1);

/** `""` is the payload itself. */
export const pointer = z.string().regex(new RegExp(`^$|${POINTER.source}`), POINTER_ADVICE);

export const like = z
  .string()
  .regex(/^[^{}*]*\{\+?name\}[^{}*]*?(?:\/\*)?$/, 'must hold {name} or {+name} once, and "*" only as a final "/*"')
  .describe('The name is a part of the value, as in "/data/{name}/*".');

export const accepts = z
  .array(sought.regex(/^[^*]*\*?$/, '"*" may stand only at the end of a name'))
  .describe('The only arguments that a call may have, beyond those that the rule names.');

export const each = z
  .strictObject({
    row: pointer.describe('Where the rows are, such as /items/*.'),
    at: pointer.describe("Where in a row its owner's name is."),
    like: like.optional(),
    else: z.enum(['deny', 'drop']).default('deny').describe('What a foreign row does.'),
    remove: z
      .array(sought.regex(POINTER, POINTER_ADVICE))
      .default([])
      .describe('Members that go too, such as a total.'),
  })
  .superRefine((entry, context) => {
    if (entry.else === 'drop' && !entry.row.endsWith('/*')) {
      complain(context, ['else'], 'only a row of a list can be dropped: end "row" in "/*", or remove "else"');
    }
    if (entry.else !== 'drop' && entry.remove.length > 0) complain(context, ['remove'], 'goes with "else: drop"');
  });

export interface LookupFile {
  readonly get?: string | undefined;
  readonly tool?: string | undefined;
  readonly arguments?: string | undefined;
  readonly at: string;
  readonly like?: string | undefined;
  readonly then?: LookupFile | undefined;
}

const lookupKeys = {
  get: checkedText(pathProblemOf).optional().describe('A path to GET, with arguments in braces.'),
  tool: text.optional().describe('An MCP tool to call. It need not be in the policy.'),
  arguments: jsonText.startsWith('{', 'must be a map of arguments and their values').optional(),
  at: pointer.describe("Where in the answer the owner's name is."),
  like: like.optional(),
};

// biome-ignore lint/suspicious/noThenProperty: it is a key of the file, and holds no function.
const leadingTo = (next: z.ZodType<LookupFile>) => z.strictObject({ ...lookupKeys, then: next.optional() });
const tooDeep = z.never('a look-up has three steps at most');

export const owner = leadingTo(leadingTo(leadingTo(tooDeep)))
  .extend({ optional: z.boolean().default(false).describe('Skipped if the argument is absent.') })
  .superRefine((first, context) => {
    const path: string[] = [];
    for (let step: LookupFile | undefined = first; step; step = step.then, path.push('then')) {
      const problem = stepProblem(step, path.length === 0);
      if (problem) complain(context, path, problem);
    }
  });

function pathProblemOf(template: string): string | undefined {
  const isPath =
    !('message' in readTarget(template.replace(/\{[^{}]+\}/g, 'x'))) && !/[{}]/.test(fill(template, () => ''));
  if (!isPath) return 'must be a path in ASCII, with arguments in braces, such as "/invoices/{id}"';
  return /\/:\w/.test(template) ? 'write an argument in braces here: "{id}", not ":id"' : undefined;
}

function stepProblem({ get, tool, arguments: given, like, then }: LookupFile, isFirst: boolean): string | undefined {
  if ((get === undefined) === (tool === undefined)) return 'give either "get" or "tool"';
  if (get !== undefined && given !== undefined) return '"arguments" goes with "tool": put them in the path';
  if (like !== undefined && then) return '"like" reads a name, so it goes on the last step';
  const variables = (get === undefined ? stringsIn(Json.ofChecked(given ?? '{}')) : [get]).flatMap(variablesOf);
  // An optional look-up would be skipped for every call.
  if (variables.some((name) => name !== name.trim())) return 'has a space inside its braces: write "{id}"';
  if (!isFirst) return variables.includes('found') ? undefined : 'must use what the step before it found, as "{found}"';
  return variables.length > 0
    ? undefined
    : 'asks the same for every call: name an argument in quotes and braces, as "{id}"';
}

export const injection = z
  .strictObject({
    argument: sought,
    as: z.literal('integer').optional().describe('Send the names as numbers.'),
    with: jsonText.optional().describe('A JSON template, with "{caller}" and "{names}" or {name}.'),
    promql: z
      .string()
      .regex(/^[a-zA-Z_]\w*$/, 'must be the name of a label')
      .optional()
      .describe('The argument is PromQL: add a matcher on this label to every selector.'),
  })
  .superRefine((entry, context) => {
    if (entry.promql !== undefined && (entry.with ?? entry.as))
      complain(context, ['promql'], 'takes no "with" or "as"');
    const problem = entry.with === undefined ? undefined : templateProblem(Json.ofChecked(entry.with));
    if (problem) complain(context, ['with'], problem);
  });

function templateProblem(template: Json): string | undefined {
  const strings = stringsIn(template);
  if (strings.some((each) => each !== '{caller}' && each.includes('{caller}'))) {
    return '"{caller}" inside a longer string could break out of it: give it a place of its own in a list or map';
  }
  if (/\{"(?:caller|names?)":null\}/.test(template.raw))
    return 'YAML reads braces as a map: write "{caller}" and "{names}" in quotes';
  if (strings.some((each) => /\{names?\}/.test(each))) return undefined;
  return 'does not hold the slice: put "{names}" or "{name}" in a value, in quotes';
}

interface Fences {
  readonly accepts?: string[] | undefined;
  readonly each?: z.output<typeof each> | z.output<typeof each>[] | undefined;
  readonly inject?: string | z.output<typeof injection> | undefined;
  readonly routes?: string[] | undefined;
  readonly body?: string | undefined;
  readonly opaque?: string | undefined;
}

/** What no single key of a rule can show. */
export function checkFences(rule: Fences, context: z.RefinementCtx): void {
  if (!rule.accepts && listOf(rule.each ?? []).some((entry) => entry.else === 'drop')) {
    const why = "the server still sorts, searches and pages over everyone's rows";
    complain(
      context,
      ['each'],
      `"else: drop" needs "accepts", because ${why}: list the arguments, or write "accepts: []"`,
    );
  }
  if (rule.each && rule.opaque === 'allow')
    complain(context, ['opaque'], '"each" must read every answer: remove one of them');
  const hasNoJson = rule.routes?.some((route) => rule.body === 'form' || !/^(?:POST|PUT|PATCH) /.test(route));
  if (hasNoJson && typeof rule.inject === 'object' && rule.inject.with !== undefined) {
    complain(context, ['inject', 'with'], 'needs a JSON body, and a route of this tool has none: remove that route');
  }
}
