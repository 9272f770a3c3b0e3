import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Budget, NO_BYTES } from '../../gateway/proxy/budget.ts';
import { runs } from '../support/fuzz.ts';

const LIMIT = 100;
const HOLDERS = ['', 'a', 'b', 'c'];

test('nobody is refused or evicted while there is room, or while another holds more', () => {
  const change = fc.tuple(fc.nat(7), fc.constantFrom(...HOLDERS), fc.nat(60));
  const holds = (changes) => {
    const budget = new Budget(LIMIT, NO_BYTES);
    const claims = Array.from({ length: 8 }, () => ({ holder: '', amount: 0, place: -1 }));
    const sum = (some) => some.reduce((total, { amount }) => total + amount, 0);
    for (const [index, holder, amount] of changes) {
      // What would be held if the change were granted.
      const wanted = claims.map((each, at) => (at === index ? { holder, amount } : { ...each }));
      const of = (name) => sum(wanted.filter((each) => each.holder === name));
      const expectToHoldMost = (name) => {
        expect(sum(wanted)).toBeGreaterThan(LIMIT);
        expect(of(name)).toBe(Math.max(...HOLDERS.map(of)));
      };
      for (const [at, claim] of claims.entries()) {
        claim.evict = () => {
          expectToHoldMost(claim.holder);
          expect(claim.holder).not.toBe(holder);
          wanted[at].amount = 0;
        };
      }
      try {
        budget.set(claims[index], holder, amount);
        expect(claims).toMatchObject(wanted.map((each) => ({ holder: each.holder, amount: each.amount })));
      } catch (thrown) {
        if (thrown !== NO_BYTES) throw thrown;
        expectToHoldMost(holder);
      }
      expect(budget.held).toBe(sum(claims));
      expect(budget.held).toBeLessThanOrEqual(LIMIT);
    }
  };
  fc.assert(fc.property(fc.array(change, { minLength: 5, maxLength: 30 }), holds), runs(500));
});
