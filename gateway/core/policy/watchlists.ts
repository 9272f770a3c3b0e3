import { foldCase } from '../fold-case.ts';
import { AND_BELOW, type WalkRules } from '../walker/options.ts';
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
    const own = rules.flatMap((rule) =>
      rule.watch.filter((entry, index) => !(entry.unless && use?.waived.includes(index))),
    );
    const spelled = surface === 'arguments' ? foldCase : (key: string) => key;
    const watched = (use ? own : [...this.policy.watch, ...own]).filter((entry) => entry.in !== otherSide);
    const keys = new Set(watched.map(({ key }) => spelled(key)));
    const nameKeys = new Set(rules.flatMap((rule) => rule.watchNames).map(spelled));
    const likes = new Map(watched.flatMap(({ key, like }) => (like ? [[spelled(key), [] as string[]] as const] : [])));
    for (const { key, like = '{+name}' } of watched) {
      const patterns = likes.get(spelled(key));
      if (patterns && !patterns.includes(like)) patterns.push(like);
    }
    if (surface === 'arguments') return { keys, nameKeys, likes, ignore: [] };

    const ignored = use?.rule.ignore.map(({ steps, whole }) => (whole ? [...steps, AND_BELOW] : steps)) ?? [];
    const exempt = [...PROTOCOL_FIELDS, ...(use ? [] : LIST_FIELDS)].filter((path) => keys.has(path.at(-1) ?? ''));
    return {
      keys,
      nameKeys,
      likes,
      ignore: surface === 'body' ? ignored : [...exempt, ...ignored.flatMap(fromEachRoot)],
    };
  }
}

/**
 * Right under a result, a `*` would also take in `structuredContent`, and so exempt a key one level up in the payload.
 * And a payload's `/content`, ignored whole, would take in every content item.
 */
function fromEachRoot(steps: readonly string[]): string[][] {
  const [first = ''] = steps;
  const holdsPayloads =
    first === AND_BELOW || PAYLOAD_ROOTS.some((root) => root.includes(first) && root.indexOf(first) < 2);
  const overreaches = first === '*' || (steps.at(-1) === AND_BELOW && holdsPayloads);
  return PAYLOAD_ROOTS.filter((root) => !overreaches || root.at(-1) !== 'result').map((root) => [...root, ...steps]);
}
