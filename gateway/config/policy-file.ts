import { createHash } from 'node:crypto';
import type { AllowedValues, Policy, Rule, SliceSpelling, Watch } from '../core/policy/policy.ts';
import { compileRoute, type Route } from '../core/policy/route.ts';
import { Rulebook } from '../core/policy/rulebook.ts';
import { compileUriTemplate, type UriTemplate } from '../core/policy/uri-template.ts';
import { listOf } from './fields.ts';
import { type PolicyFile, policySchema, type RuleFile } from './policy-schema.ts';
import type { Settings } from './settings.ts';
import { openYamlFile, type YamlFile } from './yaml-file.ts';

/** Reads and compiles a policy. It needs no keys, store or environment. */
export function loadPolicy(file: string): Policy {
  return compilePolicy(openYamlFile(file, policySchema));
}

/** Every default, and no rule. */
export const NO_POLICY = compilePolicy({
  data: policySchema.parse({ version: 1, classes: ['none'] }),
  bytes: Buffer.alloc(0),
});

/** The policy that the settings name, ready to judge calls. */
export function loadRulebook({ policy, limits, forwardHeaders }: Settings): Rulebook {
  return new Rulebook(loadPolicy(policy), limits.depth, forwardHeaders);
}

/** Applies every default. The validator has already compiled each route and template once, so none fails here. */
export function compilePolicy({ data: written, bytes }: Omit<YamlFile<PolicyFile>, 'lineOf'>): Policy {
  const rulesOf = (kind: Rule['kind'], section: Record<string, RuleFile>) =>
    new Map(Object.entries(section).map(([name, rule]) => [name, compileRule(kind, name, rule, written)]));
  const tools = rulesOf('tool', written.tools);
  return {
    hash: createHash('sha256').update(bytes).digest('hex'),
    classes: written.classes,
    guest: written.guest,
    watch: [...new Set(written.watch)],
    slice: compileSlice(written.slice),
    mcpPath: written.mcp.path,
    floorMs: written.denial.floor_ms,
    framing: written.denial.framing,
    tools,
    prompts: rulesOf('prompt', written.prompts),
    resources: [...rulesOf('resource', written.resources).values()].map((rule) => ({
      template: compileUriTemplate(rule.name) as UriTemplate,
      rule,
    })),
    routes: [...tools.values()].flatMap((rule) =>
      (written.tools[rule.name]?.routes ?? []).map((text) => ({ route: compileRoute(text) as Route, rule })),
    ),
    passthrough: written.passthrough.map((entry) => ({ ...entry, route: compileRoute(entry.route) as Route })),
  };
}

function compileRule(kind: Rule['kind'], name: string, rule: RuleFile, policy: PolicyFile): Rule {
  const needs = rule.needs ?? 'read';
  return {
    kind,
    name,
    classes: [...new Set(rule.classes)],
    needs,
    rows: rule.rows ?? (needs === 'read' && rule.require.length === 0 ? 'upstream' : 'arguments'),
    watch: compileWatch(rule, policy.watch),
    watchNames: rule.watch_names,
    ignore: rule.ignore.map(({ path, reason }) => ({ steps: pointerSteps(path), reason })),
    notFound: {
      statuses: rule.not_found.flatMap(({ status }) => status ?? []),
      errorTexts: rule.not_found.flatMap(({ error_text }) => error_text ?? []),
    },
    opaque: rule.opaque === 'allow',
    shadow: rule.shadow,
    floorMs: Math.max(rule.floor_ms ?? 0, policy.denial.floor_ms),
    slice: compileSlice({ ...policy.slice, ...rule.slice }),
    inject: rule.inject,
    require: rule.require,
    arguments: compileValues(rule.arguments),
    body: rule.body ?? 'json',
  };
}

function compileWatch({ watch = [], inject }: RuleFile, everywhere: readonly string[]): Watch[] {
  const always = (key: string): Watch => ({ key, in: 'both', unless: undefined });
  const own = watch.map((entry): Watch => {
    if (typeof entry === 'string') return always(entry);
    return { key: entry.key, in: entry.in ?? 'both', unless: entry.unless && compileValues(entry.unless) };
  });
  const ownKeys = new Set(own.map(({ key }) => key));
  const inherited = new Set(inject === undefined ? everywhere : [...everywhere, inject]);
  const entries = [...[...inherited].filter((key) => !ownKeys.has(key)).map(always), ...own];
  // Whatever the rule says about responses, a caller's own value for the injected argument must be checked.
  if (inject !== undefined && ownKeys.has(inject)) entries.push({ key: inject, in: 'arguments', unless: undefined });
  return entries;
}

function compileValues(values: RuleFile['arguments']): AllowedValues {
  return new Map(Object.entries(values).map(([name, allowed]) => [name, listOf(allowed).map(String)]));
}

function compileSlice(slice: PolicyFile['slice'] = {}): SliceSpelling {
  return {
    header: slice.header?.toLowerCase() ?? 'x-stream-slice',
    format: slice.format ?? 'json',
    separator: slice.separator ?? ',',
    template: slice.template ?? '{name}',
    pattern: slice.pattern === undefined ? undefined : new RegExp(slice.pattern, 'u'),
    all: slice.all,
  };
}

function pointerSteps(pointer: string): string[] {
  const steps = pointer.split('/').slice(1);
  return steps.map((step) => step.replaceAll('~1', '/').replaceAll('~0', '~'));
}
