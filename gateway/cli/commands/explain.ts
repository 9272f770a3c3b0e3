import type { Command } from 'commander';
import { InputError } from '../../config/input-error.ts';
import { loadRulebook } from '../../config/policy-file.ts';
import { loadServer } from '../../config/settings-file.ts';
import { formatGrant } from '../../core/access/names.ts';
import { tenantPrincipal } from '../../core/access/principal.ts';
import { ADVICE, Denial } from '../../core/denial.ts';
import { Json } from '../../core/json.ts';
import { bindingHolder } from '../../store/bindings/enrolment.ts';
import { openBindingStore } from '../../store/bindings/open-store.ts';
import { type Chain, chainsOf } from '../../tools/review/chains.ts';
import { lookupName } from '../../tools/review/dry-run.ts';
import { rehearse } from '../../tools/review/rehearse.ts';
import { explained, issuerOption, subjectOption } from '../identity/flags.ts';
import { branch, configOption, jsonOption, serverOption, stream, withExample } from '../options.ts';
import { printable, printJson } from '../output.ts';

const EXCHANGE_UNTRIED = "the provider may still refuse the token exchange: explain has no caller's token to try";

interface ExplainOptions {
  readonly config: string;
  readonly server?: string;
  readonly subject: string;
  readonly issuer?: string;
  readonly scope: string;
  readonly tool: string;
  readonly arguments: string;
  readonly scopePrefix?: readonly string[];
  readonly scopeStream?: string;
  readonly json?: true;
}

interface Explanation {
  readonly decision: 'allow' | 'deny';
  readonly cause?: string;
  readonly detail?: object;
  readonly advice?: string;
  readonly classes: readonly string[];
  readonly scopes: readonly string[];
  /** The `owner` look-ups that were made. */
  readonly lookups?: readonly string[];
  /** What was left untried. */
  readonly note?: string;
  /** What the upstream would get. */
  readonly headers: Readonly<Record<string, string>>;
  readonly slice: readonly Chain[];
}

/** Adds `explain`. */
export function register(program: Command): void {
  const command = program
    .command('explain')
    .description('print the decision for one call, and the grants that led to it; exits 1 for a denial')
    .addOption(subjectOption().makeOptionMandatory())
    .addOption(issuerOption())
    .requiredOption('--scope <classes>', "the token's classes, separated by spaces")
    .requiredOption('--tool <name>', 'the tool called')
    .option('--arguments <json>', "the call's arguments, as a JSON object", '{}')
    .option('--scope-prefix <branch>', 'a scope_prefix claim or X-Scope-Prefix header; twice for both', branches)
    .option('--scope-stream <stream>', 'an X-Scope-Stream header', stream)
    .addOption(configOption())
    .addOption(serverOption())
    .addOption(jsonOption())
    .action(explained(run));
  withExample(
    command,
    'rowfence explain --subject acme --scope "stream-state" --tool fleet_show --scope-prefix acmeCo/',
    `rowfence explain --subject acme --scope "stream-state" --tool stream_pause --arguments '{"slug":"alpha"}'`,
  );
}

async function run(options: ExplainOptions): Promise<void> {
  const explanation = await explain(options);
  if (options.json) printJson(explanation);
  else console.log(describe(explanation).map(printable).join('\n'));
  if (explanation.decision === 'deny') process.exitCode = 1;
}

async function explain(options: ExplainOptions): Promise<Explanation> {
  const settings = loadServer(options);
  const rulebook = loadRulebook(settings);
  const given = Json.parse(options.arguments, rulebook.maxDepth);
  if ('problem' in given || !given.isObject) {
    throw new InputError(`--arguments ${'problem' in given ? given.problem : 'is no object'}. Give a JSON object.`);
  }
  const { issuer = '', subject } = bindingHolder(options, settings.issuers);
  const store = await openBindingStore(settings);
  const grants = await store.current();
  await store.close();

  const classes = options.scope.match(/\S+/g) ?? [];
  const scopes = [options.scopePrefix ?? [], options.scopeStream ?? []].flat();
  const denied = ({ cause, detail }: Denial) =>
    ({ decision: 'deny', cause, detail, advice: ADVICE[cause], headers: {} }) as const;
  if (grants instanceof Denial) return { ...denied(grants), classes, scopes, slice: [] };
  const principal = tenantPrincipal(
    { issuer, subject, classes, scopePrefix: undefined },
    scopes,
    rulebook.policy,
    grants,
  );
  if (principal instanceof Denial) return { ...denied(principal), classes, scopes, slice: [] };

  const { permit, denial, lookups } = await rehearse(settings, { rulebook, principal, tool: options.tool, given });
  return {
    ...(denial ? denied(denial) : { decision: 'allow', headers: Object.fromEntries(permit?.decision.headers ?? []) }),
    ...(lookups.length > 0 && { lookups: lookups.map(lookupName) }),
    ...(!denial && 'tokenUrl' in (settings.upstream.credential?.source ?? {}) && { note: EXCHANGE_UNTRIED }),
    classes: principal.classes,
    scopes,
    slice: chainsOf(principal.slice, grants.binding(issuer, subject)?.grants ?? [], grants.roles),
  };
}

function describe(explanation: Explanation): string[] {
  const { decision, cause, detail = {}, advice, note, lookups, classes, scopes, headers, slice } = explanation;
  const fields = (values: object) =>
    Object.entries(values).flatMap(([key, value]) => (value ? `  ${key}: ${value}` : []));
  return [
    cause ? `${decision}: ${cause}` : decision,
    ...fields({
      ...detail,
      advice,
      note,
      'looked up': lookups?.join(', '),
      classes: classes.join(' '),
      scope: scopes.join(', then '),
      ...headers,
    }),
    slice.length > 0 ? 'slice:' : 'slice: empty',
    ...slice.flatMap((chain) => [
      `  ${formatGrant(chain)}`,
      ...chain.steps.map(({ through, grant }) => `    ${through} gives ${grant}`),
    ]),
  ];
}

function branches(text: string, earlier: readonly string[] = []): string[] {
  return [...earlier, branch(text)];
}
