import { z } from 'zod';
import { checkedText, text } from '../../config/fields.ts';
import { DEFAULT_LIMITS } from '../../config/settings-file.ts';
import { jsonText } from '../../config/shape.ts';
import { openYamlFile } from '../../config/yaml-file.ts';
import { type Grant, parseGrant } from '../../core/access/names.ts';
import { ADVICE, type Cause, type Detail } from '../../core/denial.ts';
import { Json } from '../../core/json.ts';
import { imaginedPrincipal } from '../../core/operator.ts';
import type { Policy } from '../../core/policy/policy.ts';
import { Rulebook } from '../../core/policy/rulebook.ts';
import { answering, dryRun, lookupName } from './dry-run.ts';
import { quote } from './wording.ts';

const grant = checkedText((written) => {
  const parsed = parseGrant(written);
  return 'problem' in parsed ? parsed.problem : undefined;
});

const caseSchema = z
  .strictObject({
    name: text,
    scope: z.string(),
    streams: z.array(grant),
    tool: text,
    arguments: jsonText.startsWith('{', 'must be a map of arguments and their values').default('{}'),
    response: jsonText.optional(),
    lookups: z.record(text, jsonText).default({}),
    expect: z.enum(['allow', 'deny']),
    cause: z.enum(Object.keys(ADVICE) as Cause[]).optional(),
  })
  .refine(({ expect, cause }) => expect === 'deny' || cause === undefined, {
    path: ['cause'],
    message: 'an allowed call has no cause: remove it, or write "expect: deny"',
  });

type Case = z.output<typeof caseSchema>;

export interface Outcome {
  readonly decision: 'allow' | 'deny';
  readonly cause: Cause | undefined;
}

export interface CaseResult {
  readonly name: string;
  readonly line: number;
  readonly passed: boolean;
  readonly expected: Outcome;
  readonly got: Outcome & { readonly detail: Detail | undefined };
  /** Why a denial may prove less than its author thinks. */
  readonly notes: readonly string[];
}

export interface TestReport {
  readonly passed: boolean;
  readonly cases: readonly CaseResult[];
  /** The tools that no case calls. */
  readonly uncovered: readonly string[];
}

/** Runs a reviewer's cases through the code that serves requests. */
export async function testPolicy(policy: Policy, file: string): Promise<TestReport> {
  const { data: written, lineOf } = openYamlFile(file, z.array(caseSchema).min(1));
  const rulebook = new Rulebook(policy, DEFAULT_LIMITS.depth);
  const cases: CaseResult[] = [];
  for (const [index, entry] of written.entries()) cases.push(await runCase(rulebook, entry, lineOf([index])));
  const covered = new Set(written.map(({ tool }) => tool));
  return {
    passed: cases.every(({ passed }) => passed),
    cases,
    uncovered: [...policy.tools.keys()].filter((tool) => !covered.has(tool)),
  };
}

async function runCase(rulebook: Rulebook, entry: Case, line: number): Promise<CaseResult> {
  const { policy } = rulebook;
  const { name, tool, expect, cause } = entry;
  const classes = entry.scope.split(/\s+/).filter((word) => word !== '');
  const grants = entry.streams.map((written) => parseGrant(written) as Grant);
  const principal = imaginedPrincipal(policy, classes, grants);
  const [given, lookups] = [Json.ofChecked(entry.arguments), answering(new Map(Object.entries(entry.lookups)))];
  const { denial, ...run } = await dryRun({ rulebook, principal, tool, given, payload: entry.response, lookups });
  const asked = run.lookups.map(lookupName);
  // A misspelt look-up finds nothing, which is denied like a foreign row.
  const unasked = Object.keys(entry.lookups).filter(
    (key) => !asked.some((each) => each === key || each.startsWith(`${key} `)),
  );
  const got = { decision: denial ? 'deny' : 'allow', cause: denial?.cause, detail: denial?.detail } as const;
  // A misspelt name is denied too, so such a case would pass whatever the policy says.
  const unknown = [
    ...(policy.tools.has(tool) ? [] : [`the policy has no tool ${quote(tool)}`]),
    ...classes.filter((word) => !policy.classes.includes(word)).map((word) => `the policy has no class ${quote(word)}`),
  ];
  return {
    name,
    line,
    passed: got.decision === expect && (cause === undefined || cause === got.cause),
    expected: { decision: expect, cause },
    got,
    notes: [...(cause === undefined ? unknown : []), ...unasked.map((key) => `no look-up asked for ${quote(key)}`)],
  };
}
