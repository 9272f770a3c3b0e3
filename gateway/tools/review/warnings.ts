import { parse, type Token } from 'path-to-regexp';
import { compilePolicy } from '../../config/policy-file.ts';
import { DEFAULT_WATCH, policySchema } from '../../config/policy-schema.ts';
import type { Path, Problem } from '../../config/problems.ts';
import { openYamlFile } from '../../config/yaml-file.ts';
import { foldCase } from '../../core/fold-case.ts';
import { pointerOf } from '../../core/pointer.ts';
import { type Policy, type Rule, rulesOf, type SliceSpelling } from '../../core/policy/policy.ts';
import { variablesOf } from '../../core/request/required-names.ts';
import { looksLikeTenant } from './tenant-words.ts';
import { conditionOf, quote } from './wording.ts';

type Warning = readonly [path: Path, message: string];

/** Loads a policy, and finds each thing in it that weakens the fence. */
export function checkPolicy(file: string): { policy: Policy; warnings: Problem[] } {
  const opened = openYamlFile(file, policySchema);
  const policy = compilePolicy(opened);
  const warnings = [...policyWarnings(policy)].map(([path, message]) => ({ line: opened.lineOf(path), path, message }));
  return { policy, warnings: warnings.sort((a, b) => a.line - b.line) };
}

function* policyWarnings(policy: Policy): Iterable<Warning> {
  const dropped = DEFAULT_WATCH.filter((key) => !policy.watch.some((entry) => entry.key === key));
  if (dropped.length > 0) yield [['watch'], `this list replaces the default, and leaves out ${dropped.join(', ')}`];
  yield* patternWarnings(policy.slice);
  for (const rule of rulesOf(policy)) {
    for (const [path, message] of ruleWarnings(rule, policy)) yield [[`${rule.kind}s`, rule.name, ...path], message];
  }
  for (const { route, rule } of policy.routes) {
    const path = ['tools', rule.name, 'routes'];
    if (rule.needs === 'read' && ['PUT', 'PATCH', 'DELETE'].includes(route.method)) {
      yield [path, `${route.text} is open to callers who may only read: add "needs: write"`];
    }
    yield* uncheckedWarnings(parametersOf(parse(route.path).tokens), rule, path);
  }
  for (const { template, rule } of policy.resources) {
    yield* uncheckedWarnings(template.variables, rule, ['resources', rule.name]);
  }
  for (const [index, { route, access }] of policy.passthrough.entries()) {
    const who = access === 'public' ? 'anyone, with no token' : 'callers who hold "*"';
    yield [['passthrough', index], `${route.text} is not inspected, and is open to ${who}`];
  }
}

function* ruleWarnings(rule: Rule, policy: Policy): Iterable<Warning> {
  if (rule.shadow)
    yield [['shadow'], "answers with other tenants' rows are released: remove it once the ledger is quiet"];
  if (rule.opaque) yield [['opaque'], 'redirects and answers that are not JSON pass unchecked'];
  for (const [index, { steps, reason }] of rule.ignore.entries()) {
    yield [['ignore', index], `${pointerOf(steps)} is not checked, because ${quote(reason)}`];
  }
  for (const key of new Set(rule.watch.map((entry) => entry.key))) {
    const entries = rule.watch.filter((entry) => entry.key === key);
    for (const side of ['arguments', 'response']) {
      if (entries.some((entry) => entry.in === side || entry.in === 'both')) continue;
      yield [['watch'], `${quote(key)} is not watched in the ${side}`];
    }
    for (const { unless } of entries) {
      if (unless) yield [['watch'], `${quote(key)} is not watched when ${conditionOf(unless)}`];
    }
  }
  if (rule.needs !== 'read' && rule.rows === 'upstream') {
    yield [['rows'], 'a call that changes data need not name a stream, and checking its answer comes too late'];
  }
  if (rule.needs !== 'read' && rule.classes.every((name) => name === policy.guest)) {
    yield [
      ['classes'],
      `a guest token is enough to ${rule.needs}, where its binding allows: consider a class of its own`,
    ];
  }
  if (rule.slice.pattern?.source !== policy.slice.pattern?.source) yield* patternWarnings(rule.slice);
}

function* patternWarnings({ pattern }: SliceSpelling): Iterable<Warning> {
  if (pattern && !/^\^.*\$$/.test(pattern.source)) {
    yield [['slice', 'pattern'], 'it also matches a part of a name: put it between ^ and $'];
  }
}

function* uncheckedWarnings(names: readonly string[], rule: Rule, path: Path): Iterable<Warning> {
  const watched = rule.watch.flatMap((entry) => (entry.in === 'response' ? [] : entry.key));
  const checked = [...watched, ...rule.require.flatMap(variablesOf), ...rule.arguments.keys()].map(foldCase);
  for (const name of names.filter((name) => looksLikeTenant(name) && !checked.includes(foldCase(name)))) {
    yield [path, `${quote(name)} looks like a tenant's name, and nothing checks it: add it to "watch" or "require"`];
  }
}

function parametersOf(tokens: readonly Token[]): string[] {
  return tokens.flatMap((token) => {
    if (token.type === 'group') return parametersOf(token.tokens);
    return token.type === 'text' ? [] : token.name;
  });
}
