import fc from 'fast-check';
import { expect, test } from 'vitest';
import { narrow, RoleGrants, reach } from '../../../gateway/core/access/graph.ts';
import { CAPABILITIES, isName } from '../../../gateway/core/access/names.ts';
import { Slice } from '../../../gateway/core/access/slice.ts';
import { chainsOf } from '../../../gateway/tools/review/chains.ts';

const RUNS = { seed: 3, numRuns: 1500 };

// Few segments, so that names overlap and role grants form cycles. "ab" is there to not lie under "a/".
const SEGMENTS = ['a', 'b', 'ab'];
const STREAMS = SEGMENTS.flatMap((first) => [first, ...SEGMENTS.map((second) => `${first}/${second}`)]);
const BRANCHES = STREAMS.map((name) => `${name}/`);
const EVERY_NAME = [...STREAMS, ...BRANCHES, ...BRANCHES.map((branch) => `${branch}x`), 'other'];

const capability = fc.constantFrom('read', 'write', 'admin', 'admin');
const name = fc.constantFrom(...STREAMS, ...BRANCHES, ...BRANCHES);
const grants = fc.array(fc.record({ name, capability }), { maxLength: 3 });
const world = fc.record({
  binding: fc.oneof(
    { weight: 9, arbitrary: grants },
    { weight: 1, arbitrary: fc.tuple(fc.record({ name: fc.constant('*'), capability })) },
  ),
  roles: fc.dictionary(fc.constantFrom(...BRANCHES), grants, { maxKeys: 8 }),
  scopes: fc.array(name, { minLength: 1, maxLength: 2 }),
});

function build({ binding, roles }) {
  const graph = new RoleGrants();
  for (const [subject, given] of Object.entries(roles)) graph.set(subject, given);
  return { graph, unscoped: new Slice(reach(binding, graph)) };
}

const rank = (slice, each) => CAPABILITIES.findLastIndex((needs) => slice.covers(each, needs));
const covers = (over, under) => over === '*' || over === under || (over.endsWith('/') && under.startsWith(over));

/** Reach as the manual words it: repeat until nothing is gained. */
function plainReach(start, roles) {
  const held = new Set(start);
  for (let size = -1; size !== held.size; ) {
    size = held.size;
    for (const from of [...held].filter((each) => each.capability === 'admin' && each.name.endsWith('/'))) {
      for (const [subject, given] of Object.entries(roles)) {
        if (covers(from.name, subject) || covers(subject, from.name)) for (const grant of given) held.add(grant);
      }
    }
  }
  return [...held];
}

const plainRank = (held, each) =>
  Math.max(
    -1,
    ...held.filter((grant) => covers(grant.name, each)).map((grant) => CAPABILITIES.indexOf(grant.capability)),
  );

test('reach is the least fixed point of the role grants', () => {
  const agrees = (given) => {
    const { unscoped } = build(given);
    const held = plainReach(given.binding, given.roles);
    return EVERY_NAME.every((each) => rank(unscoped, each) === plainRank(held, each));
  };
  fc.assert(fc.property(world, agrees), RUNS);
});

test('no scope, and no pair of scopes, yields a name or a capability outside the unscoped slice', () => {
  let narrowedButNotEmpty = 0;
  const onlyRemoves = (given) => {
    const { graph, unscoped } = build(given);
    const [first, both] = [given.scopes.slice(0, 1), given.scopes].map((scopes) => narrow(unscoped, scopes, graph));
    if (both.size > 0 && EVERY_NAME.some((each) => rank(both, each) < rank(unscoped, each))) narrowedButNotEmpty++;
    const within = (each) => rank(both, each) <= rank(first, each) && rank(first, each) <= rank(unscoped, each);
    return EVERY_NAME.every(within) && !both.coversEverything('read');
  };
  fc.assert(fc.property(world, onlyRemoves), RUNS);
  expect(narrowedButNotEmpty).toBeGreaterThan(100);
});

test("a scope gives the lower of the caller's and its own reach, or nothing if it touches nothing held", () => {
  const intersects = (given) => {
    const { graph, unscoped } = build(given);
    const [scope] = given.scopes;
    const held = plainReach(given.binding, given.roles);
    const touches = held.some((grant) => covers(grant.name, scope) || covers(scope, grant.name));
    const ofScope = touches ? plainReach([{ name: scope, capability: 'admin' }], given.roles) : [];
    const scoped = narrow(unscoped, [scope], graph);
    return EVERY_NAME.every((each) => rank(scoped, each) === Math.min(plainRank(held, each), plainRank(ofScope, each)));
  };
  fc.assert(fc.property(world, intersects), RUNS);
});

test('the names sent upstream cover what the slice covers, and none covers another', () => {
  const isMinimal = (given, needs) => {
    const { unscoped } = build(given);
    const names = unscoped.names(needs);
    const listed = (each) => names.filter((over) => covers(over, each)).length;
    return EVERY_NAME.every((each) => listed(each) === Number(unscoped.covers(each, needs)));
  };
  fc.assert(fc.property(world, capability, isMinimal), RUNS);
});

test('every name of a scoped slice is explained by a chain that starts at the binding', () => {
  const explained = (given) => {
    const { graph, unscoped } = build(given);
    const chains = chainsOf(narrow(unscoped, given.scopes, graph), given.binding, graph);
    return chains.every(
      ({ name: held, steps }) => steps[0].through === 'binding' && covers(steps.at(-1).grant.split('=')[0], held),
    );
  };
  fc.assert(fc.property(world, explained), RUNS);
});

test('a branch covers no illegal name', () => {
  const slice = new Slice([{ name: 'a/', capability: 'read' }]);
  const rest = fc.string({ unit: fc.constantFrom(...'ab./\\ ,*%é\n'), maxLength: 6 });
  const isLegal = (text) =>
    text
      .replace(/\/$/, '')
      .split('/')
      .every((part) => /^[abé.]+$/.test(part) && !/^\.\.?$/.test(part));
  const agrees = (text) => slice.covers(`a/${text}`, 'read') === isLegal(`a/${text}`) && isName(text) === isLegal(text);
  fc.assert(fc.property(rest, agrees), RUNS);
});
