import { foldCase } from '../fold-case.ts';
import type { WalkRules } from '../walker/options.ts';
import { type Policy, type Rule, rulesOf } from './policy.ts';

/** A rule as it applies to one call: `waived` holds the indexes of its `watch` entries whose `unless` was met. */
export interface Use {
  readonly rule: Rule;
  readonly waived: readonly number[];
}

/** What is walked: a call's arguments, a plain route's body, or a JSON-RPC message. */
export type Surface = 'arguments' | 'body' | 'message';

/** Where a tool's payload starts in an MCP message. A finished task holds its call's result one level down. */
const PAYLOAD_ROOTS = [['result'], ['result', 'result']].flatMap((result) => [
  result,
  [...result, 'structuredContent'],
  [...result, 'content', '*', 'text'],
  [...result, 'content', '*', 'resource', 'text'],
  [...result, 'contents', '*', 'text'],
  [...result, 'messages', '*', 'content', 'text'],
]);

/** MCP's own fields. Were they not exempt, a policy that watches `id` or `name` could pass no message at all. */
const PROTOCOL_FIELDS = [
  ['id'],
  ['result', 'content', '*', 'type'],
  ...['name', 'title', 'version'].flatMap((key) => [
    ['result', 'serverInfo', key],
    ['result', '_meta', 'io.modelcontextprotocol/serverInfo', key],
  ]),
];

/** The same for lists, whose entries are filtered by the policy. A call's result has no such exemption. */
const LIST_FIELDS = [
  ...['tools', 'prompts', 'resources', 'resourceTemplates'].flatMap((list) =>
    ['name', 'title', 'uri'].map((key) => ['result', list, '*', key]),
  ),
  ['result', 'prompts', '*', 'arguments', '*', 'name'],
];

/** The keys to watch for each rule of one policy, worked out once. */
export class Watchlists {
  readonly #known = new Map<Rule | undefined, Map<string, WalkRules>>();

  constructor(private readonly policy: Policy) {}

  /** With no `use`, for what belongs to no call: every rule's keys, and no rule's exceptions. */
  for(use: Use | undefined, surface: Surface): WalkRules {
    const variants = this.#known.get(use?.rule) ?? new Map<string, WalkRules>();
    const variant = use?.waived.length ? `${surface} ${use.waived}` : surface;
    let rules = variants.get(variant);
    if (!rules) {
      rules = this.#compile(use, surface);
      this.#known.set(use?.rule, variants.set(variant, rules));
    }
    return rules;
  }

  #compile(use: Use | undefined, surface: Surface): WalkRules {
    const rules = use ? [use.rule] : rulesOf(this.policy);
    const otherSide = surface === 'arguments' ? 'response' : 'arguments';
    const watched = rules
      .flatMap((rule) => rule.watch.filter((entry, index) => !(entry.unless && use?.waived.includes(index))))
      .filter((entry) => entry.in !== otherSide)
      .map((entry) => entry.key);
    const keys = use ? watched : [...this.policy.watch, ...watched];
    const nameKeys = rules.flatMap((rule) => rule.watchNames);
    if (surface === 'arguments') {
      return { keys: new Set(keys.map(foldCase)), nameKeys: new Set(nameKeys.map(foldCase)), ignore: [] };
    }

    const ignored = use?.rule.ignore.map(({ steps }) => steps) ?? [];
    const exempt = [...PROTOCOL_FIELDS, ...(use ? [] : LIST_FIELDS)].filter((path) => keys.includes(path.at(-1) ?? ''));
    const ignore = surface === 'body' ? ignored : [...exempt, ...ignored.flatMap(fromEachRoot)];
    return { keys: new Set(keys), nameKeys: new Set(nameKeys), ignore };
  }
}

/** Right under a result, a `*` would also take in `structuredContent`, and so exempt a key one level up in the payload. */
function fromEachRoot(steps: readonly string[]): string[][] {
  const roots = steps[0] === '*' ? PAYLOAD_ROOTS.filter((root) => root.at(-1) !== 'result') : PAYLOAD_ROOTS;
  return roots.map((root) => [...root, ...steps]);
}
