import { DEFAULT_LIMITS } from '../../../gateway/config/settings-file.ts';
import { parseGrant } from '../../../gateway/core/access/names.ts';
import { Json } from '../../../gateway/core/json.ts';
import { imaginedCall, imaginedPrincipal } from '../../../gateway/core/operator.ts';
import { Rulebook } from '../../../gateway/core/policy/rulebook.ts';
import { routeCall } from '../../../gateway/core/request/route-call.ts';
import { LocalGateway, trialParts } from '../../../gateway/tools/local.ts';
import { canned } from '../../../gateway/tools/review/dry-run.ts';

const TOO_LONG_FOR_A_HEADER = Array.from({ length: 90 }, (_, at) => `${'n'.repeat(99)}${at}`);
const CALLERS = [['alpha=write', 'alpha/y=write'], ['alpha=write', ...TOO_LONG_FOR_A_HEADER], ['*=write']];
const ARGUMENTS = [
  {},
  { q: 'x' },
  { other: 1 },
  ...['alpha', 'o/alpha', 'alpha/z', 'beta'].map((org) => ({ org })),
  ...['alpha', 'beta'].flatMap((id) => [{ id }, { id, q: 'x' }, { id, org: 'alpha' }]),
];
const CALLS = [
  ...ARGUMENTS.map((given) => [JSON.stringify(given), (rulebook) => imaginedCall(rulebook, 't', Json.of(given))]),
  ...['', 'q=x'].flatMap((query) =>
    ['/x/alpha', '/x/alpha%2Fy'].map((path) => [
      `${path}?${query}`,
      (rulebook) => routeCall(rulebook, { method: 'GET', path, query, headers: {}, body: Buffer.alloc(0) }),
    ]),
  ),
];
const RESPONSES = [
  { rows: [] },
  {},
  ...['alpha', 'beta', 'o/alpha'].map((org) => ({ rows: [{ org, team: 'beta' }] })),
  { rows: [{}] },
  { rows: [], top: { org: 'beta' } },
  { rows: [], top: { deep: { org: 'beta' } } },
].map((response) => JSON.stringify(response));

/** As `newlyAllowed`, but through the whole exchange, with its look-ups and dropped rows. A row's id names its owner. */
export async function newlyReleased(before, after) {
  const [old, now] = [before, after].map(exchangesUnder);
  for (const [index, streams] of CALLERS.entries()) {
    let hasSeenAll = false;
    for (const [label, call] of CALLS) {
      // Only "q" changes what is checked in an answer, so the other calls need not each meet them all.
      const responses = hasSeenAll && !label.includes('q') ? RESPONSES.slice(0, 1) : RESPONSES;
      for (const response of responses) {
        const { refusal, permit } = await now(index, call, response);
        if (!permit) break;
        hasSeenAll ||= !label.includes('q');
        if (refusal === undefined && (await old(index, call, response)).refusal !== undefined) {
          return `${streams.slice(0, 2)} calls ${label} and gets ${response}`;
        }
      }
    }
  }
  return undefined;
}

function exchangesUnder(policy) {
  const rulebook = new Rulebook(policy, DEFAULT_LIMITS.depth);
  const principals = CALLERS.map((streams) => imaginedPrincipal(policy, ['a'], streams.map(parseGrant)));
  return async (caller, call, response) => {
    const send = ({ isLookup, request }) => {
      const org = request.path.split('/')[2];
      return canned(isLookup ? JSON.stringify({ org, parent: 'o/alpha' }) : response);
    };
    const gateway = new LocalGateway(trialParts({ send }, DEFAULT_LIMITS), rulebook, async () => principals[caller]);
    return gateway.run(() => call(rulebook), { onVerdict() {} });
  };
}
