import { compilePolicy } from '../../gateway/config/policy-file.ts';
import { policySchema } from '../../gateway/config/policy-schema.ts';
import { parseGrant } from '../../gateway/core/access/names.ts';
import { Json } from '../../gateway/core/json.ts';
import { imaginedPrincipal } from '../../gateway/core/operator.ts';
import { Rulebook } from '../../gateway/core/policy/rulebook.ts';
import { jsonArguments } from '../../gateway/core/request/arguments.ts';

/** The rules of a policy with the classes `open` and `closed`, for tests that need no gateway. */
export function rulebookOf(policy) {
  const data = policySchema.parse({ version: 1, classes: ['open', 'closed'], ...policy });
  return new Rulebook(compilePolicy({ data, bytes: Buffer.alloc(0) }), 512);
}

/** A tenant with the class `open`. Grants are written as for `--stream`. */
export function principalOf({ policy }, ...grants) {
  return imaginedPrincipal(policy, ['open'], grants.map(parseGrant));
}

export function jsonCall(rulebook, tool, body) {
  return { targets: rulebook.named('tool', tool), arguments: jsonArguments(Json.ofChecked(body)), carrier: 'json' };
}
