import { z } from 'zod';
import type { Settings } from '../../config/settings.ts';
import { CAPABILITIES, formatGrant } from '../../core/access/names.ts';
import { Slice } from '../../core/access/slice.ts';
import { FieldError, toChange } from '../../store/bindings/enrolment.ts';
import { historyOf } from '../../store/bindings/read-rows.ts';
import type { Change } from '../../store/bindings/row.ts';
import { holderQuery } from './access.ts';
import type { Answers } from './api.ts';
import { parseInput } from './refusal.ts';
import { grantsOf, type Snapshot } from './store-view.ts';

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

/** One word of a POSIX shell. A leading `=` is quoted for zsh, which expands it. */
function shellWord(text: string): string {
  return /^[\w/][\w@%+=:,./-]*$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}
