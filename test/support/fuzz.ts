import fc from 'fast-check';
import { expect } from 'vitest';

const SECONDS = Number(process.env.FUZZ_SECONDS ?? 0);
const SEED = process.env.FUZZ_SEED ? Number(process.env.FUZZ_SEED) : undefined;

/** Quick and seeded, unless `FUZZ_SECONDS` asks for a long run from a new seed. `FUZZ_SEED` repeats a run. */
export function runs(numRuns) {
  if (!SECONDS) return { seed: SEED ?? 1, numRuns };
  return {
    ...(SEED !== undefined && { seed: SEED }),
    numRuns: Number.MAX_SAFE_INTEGER,
    interruptAfterTimeLimit: SECONDS * 1000,
    reporter(run) {
      if (run.failed) throw new Error(fc.defaultReportMessage(run), { cause: run.errorInstance });
      process.stdout.write(`${run.numRuns} runs from seed ${run.seed}: ${expect.getState().currentTestName}\n`);
    },
  };
}
