import type { Report, Settings } from '../../config/settings.ts';
import type { RoleGrants } from '../../core/access/graph.ts';
import { LivePolicy } from '../../serve/live-policy.ts';
import type { Row } from '../../store/bindings/row.ts';
import { SliceCheck, unchecked } from '../../store/bindings/unsendable.ts';

/** Follows each server's policy as `serve` does, to say which slices cannot be sent. A bad one stops no grant. */
export function followPolicies(settings: Settings, report: Report): (row: Row, roles: RoleGrants) => string[] {
  const servers = settings.servers.map((server) => {
    const { path } = server;
    const refused = ({ message }: Error) => report('policy not loaded', { server: path, problem: message });
    const policy = new LivePolicy(
      { ...settings, ...server },
      (outcome) => outcome instanceof Error && refused(outcome),
    );
    if (policy.problem) refused(policy.problem);
    let check: SliceCheck | undefined;
    return (row: Row, roles: RoleGrants) => {
      if (!policy.rulebook) return [unchecked(path, 'The log says why.')];
      if (check?.rulebook !== policy.rulebook) check = new SliceCheck(policy.rulebook, path);
      return check.warnings(row, roles);
    };
  });
  return (row, roles) => servers.flatMap((warnings) => warnings(row, roles));
}
