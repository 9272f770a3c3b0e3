import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Roster } from '../../gateway/proxy/roster.ts';

test('a roster holds what a Set would', () => {
  const steps = fc.array(fc.tuple(fc.constantFrom('add', 'delete'), fc.nat(5)), { maxLength: 40 });
  const holds = fc.property(steps, (all) => {
    const members = Array.from({ length: 6 }, (_, id) => ({ id, place: -1 }));
    const [roster, set] = [new Roster(), new Set()];
    for (const [change, id] of all) {
      for (const each of [roster, set]) each[change](members[id]);
      expect([roster.size, new Set(roster.all())]).toEqual([set.size, set]);
    }
  });
  fc.assert(holds, { seed: 1 });
});
