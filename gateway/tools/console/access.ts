import { z } from 'zod';
import type { Settings } from '../../config/settings.ts';
import { chainTo, type Reached, type RoleGrants, reach } from '../../core/access/graph.ts';
import { CAPABILITIES, EVERYTHING, formatGrant, isName } from '../../core/access/names.ts';
import { Slice } from '../../core/access/slice.ts';
import { FieldError, toChange } from '../../store/bindings/enrolment.ts';
import { historyOf, isInForce, latestRows } from '../../store/bindings/read-rows.ts';
import { type Change, grantsOf, KINDS, type Row } from '../../store/bindings/row.ts';
import { shellWord } from '../shell-word.ts';
import type { Answers, GrantPath, Holder, Listed, Reach, Reacher, StoreRow } from './api.ts';
import { parseInput, Refusal } from './guard.ts';
import type { Snapshot } from './store-view.ts';

const MOST_ITEMS = 200;
const MOST_PATHS_EACH = 10;

export const holderQuery = z.object({ kind: z.enum(KINDS), issuer: z.string().optional(), subject: z.string() });

/** The latest row of each subject and role grant, those in force first. `find` matches any of a row's names. */
export function holders({ rows }: Snapshot, input: unknown): Answers['holders'] {
  const find = parseInput(z.object({ find: z.string().default('') }), input).find.toLowerCase();
  const now = Date.now();
  const rank = (row: Row) => (isInForce(row, now) ? KINDS.indexOf(row.kind) : KINDS.length);
  const found = [...latestRows(rows).values()]
    .filter(({ subject, tenant = '', streams }) =>
      [subject, tenant, ...streams].join('\n').toLowerCase().includes(find),
    )
    .sort((a, b) => rank(a) - rank(b) || (a.subject < b.subject ? -1 : 1));
  return firstOf(found, storeRow);
}

/** One holder's rows, newest first, and every grant that it leads to. */
export function holder({ rows, grants }: Snapshot, input: unknown): Answers['holder'] {
  const asked = parseInput(holderQuery, input);
  const history = firstOf(historyOf(rows, asked).reverse(), storeRow);
  if (asked.kind === 'role-grant') return { history, paths: onwardFrom(asked.subject, grants.roles) };
  const reached = reach(grants.binding(asked.issuer ?? '', asked.subject)?.grants ?? [], grants.roles);
  return { history, paths: firstOf(reached, (grant) => pathTo(grant, asked)) };
}

/** Who reaches a stream, or all or part of a branch, and through which grants. */
export function reachOf({ inForce, grants: { roles } }: Snapshot, input: unknown): Reach {
  const { name } = parseInput(z.object({ name: z.string() }), input);
  if (name !== EVERYTHING && !isName(name)) {
    throw new Refusal(400, 'That is not a name. Give a stream, such as acmeCo/prod/api, or a branch, such as acmeCo/.');
  }
  const asked = new Slice([{ name, capability: 'read' }]);
  const reachers: Reacher[] = [];
  for (const row of inForce.filter(({ kind }) => kind === 'binding')) {
    const overlapping = reach(grantsOf(row), roles).filter(
      (grant) => new Slice([grant]).covers(name, 'read') || (name !== EVERYTHING && asked.covers(grant.name, 'read')),
    );
    if (overlapping.length === 0) continue;
    const holder = { kind: row.kind, issuer: row.issuer, subject: row.subject };
    const held = new Slice(overlapping);
    const capability = CAPABILITIES.findLast((needs) => held.covers(name, needs));
    reachers.push({ holder, capability, paths: firstOf(overlapping, (to) => pathTo(to, holder), MOST_PATHS_EACH) });
  }
  const rank = ({ capability }: Reacher) => (capability ? CAPABILITIES.indexOf(capability) : -1);
  reachers.sort((a, b) => rank(b) - rank(a));
  return { reachers: firstOf(reachers, (reacher) => reacher), onward: onwardFrom(name, roles) };
}

function onwardFrom(name: string, roles: RoleGrants): Listed<GrantPath> {
  return firstOf(reach([{ name, capability: 'admin' }], roles).slice(1), (grant) => pathTo(grant));
}

function pathTo(last: Reached, holder?: Holder): GrantPath {
  return { holder, steps: chainTo(last).map(({ name, capability, via }) => ({ name, capability, role: via?.role })) };
}

function storeRow(row: Row): StoreRow {
  const { kind, issuer, subject, seq, at, actor, action, tenant, expires } = row;
  const status = isInForce(row, Date.now()) ? 'active' : action === 'revoke' ? 'revoked' : 'expired';
  return { kind, issuer, subject, seq, at, actor, action, status, tenant, expires, grants: grantsOf(row) };
}

function firstOf<T, Shown>(all: readonly T[], show: (item: T) => Shown, most = MOST_ITEMS): Listed<Shown> {
  return { items: all.slice(0, most).map(show), total: all.length };
}

const query = holderQuery.extend({ name: z.string(), capability: z.enum(CAPABILITIES) });

/** The command that adds one name to a holder. `enroll` replaces a row, so the command repeats all that it has now. */
export function enrollCommand(settings: Settings, { inForce }: Snapshot, input: unknown): Answers['command'] {
  const { name, capability, ...holder } = parseInput(query, input);
  try {
    const asked = toChange({ ...holder, streams: [formatGrant({ name, capability })] }, settings.issuers, Date.now());
    const [row] = historyOf(inForce, asked);
    const held = row ? grantsOf(row) : [];
    if (new Slice(held).covers(name, capability)) {
      return { problem: `It already holds ${name} at ${capability} or higher, so there is nothing to add.` };
    }
    const kept = held.filter((grant) => grant.name !== name);
    const enrolment = { ...(row ?? asked), streams: [...kept.map(formatGrant), ...asked.streams] };
    return { command: commandFor(toChange(enrolment, settings.issuers, Date.now()), settings.file) };
  } catch (error) {
    if (error instanceof FieldError) return { problem: `${error.field}: ${error.message}` };
    throw error;
  }
}

function commandFor({ kind, issuer, subject, tenant, streams, expires, redirect_uri }: Change, config: string): string {
  const flags = [
    ...Object.entries({ config, kind, issuer, subject, tenant, expires, 'redirect-uri': redirect_uri }),
    ...streams.map((stream) => ['stream', stream]),
  ];
  const words = flags.flatMap(([flag, value]) => (value === undefined ? [] : `--${flag} ${shellWord(value)}`));
  return ['rowfence identity enroll', '--actor "$(whoami)"', ...words].join(' \\\n  ');
}
