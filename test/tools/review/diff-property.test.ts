import fc from 'fast-check';
import { expect, test } from 'vitest';
import { compilePolicy } from '../../../gateway/config/policy-file.ts';
import { policySchema } from '../../../gateway/config/policy-schema.ts';
import { diffPolicies } from '../../../gateway/tools/review/diff/policy-diff.ts';
import { isWidened } from '../../../gateway/tools/review/diff/report.ts';
import { scratch } from '../../config/scratch.ts';
import { newlyReleased } from './exchanges.ts';
import { edits, fenceEdits } from './random-edits.ts';
import { newlyAllowed } from './requests.ts';

const { site, file } = scratch();
const compile = (written) => compilePolicy({ data: policySchema.parse(written), bytes: Buffer.alloc(0) });

test.each([
  ['rules', edits, newlyAllowed],
  ['fences', fenceEdits, newlyReleased],
])(
  'whenever a random edit of %s turns a denial into an allow, the diff says widened',
  async (_, pairs, search) => {
    const opened = [];
    let cleared = 0;
    await fc.assert(
      fc.asyncProperty(pairs, async ([old, now]) => {
        const [before, after] = [compile(old), compile(now)];
        const changes = diffPolicies(before, after);
        // The search is what costs, and a widened edit needs one only until the sample for the binary is full.
        if (JSON.stringify(old) === JSON.stringify(now)) return;
        if (isWidened(changes) && opened.length >= 4) return;
        const request = await search(before, after);
        if (request) opened.push([old, now]);
        else if (changes.length > 0 && !isWidened(changes)) cleared++;
        if (!isWidened(changes)) expect(request).toBeUndefined();
      }),
      { seed: Number(process.env.SEED ?? 5), numRuns: Number(process.env.RUNS ?? 1500) },
    );
    // Calling every change a widening would pass the property too.
    expect(cleared).toBeGreaterThan(100);
    expect(opened).toHaveLength(4);
    for (const [old, now] of opened) {
      const { status } = await site.run(
        'policy',
        'diff',
        file(old, 'old.yaml'),
        file(now, 'new.yaml'),
        '--fail-on-widen',
      );
      expect(status).toBe(1);
    }
  },
  600_000,
);
