import { InputError } from '../../config/input-error.ts';
import { loadRulebook } from '../../config/policy-file.ts';
import type { Settings } from '../../config/settings.ts';
import { Holdings } from '../../store/bindings/holdings.ts';
import { readRows } from '../../store/bindings/read-rows.ts';
import type { Change } from '../../store/bindings/row.ts';
import { SliceCheck, shapedBy, unchecked } from '../../store/bindings/unsendable.ts';
import { printable } from '../output.ts';
import { describeHolder } from './flags.ts';

const MOST_PRINTED = 20;

/** Says which bindings `changes` leave with a slice that cannot be sent. They need not be written yet. */
export function sliceWarnings(settings: Settings, held: Holdings, changes: readonly Change[]): string[] {
  const now = Date.now();
  const roles = held.roles(now, changes);
  const bindings = shapedBy(changes, held, roles, now);
  if (bindings.length === 0) return [];
  return settings.servers.flatMap((server) => {
    try {
      const check = new SliceCheck(loadRulebook({ ...settings, ...server }), server.path);
      return bindings.flatMap((one) => check.warnings(one, roles).map((text) => `${describeHolder(one)}: ${text}`));
    } catch (error) {
      // Granting does not depend on the policy.
      if (!(error instanceof InputError || 'syscall' in (error as Error))) throw error;
      return unchecked(server.path, (error as Error).message.replace(/\n.*/s, ''));
    }
  });
}

/** The same for every binding in the store. */
export async function storeWarnings(settings: Settings): Promise<string[]> {
  const held = new Holdings().add(await readRows(settings));
  const bindings = [...held.byKey.values()].filter(({ kind }) => kind === 'binding');
  return sliceWarnings(settings, held, bindings);
}

export function printWarnings(warnings: readonly string[]): void {
  for (const warning of warnings.slice(0, MOST_PRINTED)) console.error(`warning: ${printable(warning)}`);
  if (warnings.length > MOST_PRINTED) console.error(`... and ${warnings.length - MOST_PRINTED} more; --json has all.`);
}
