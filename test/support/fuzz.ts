/** Quick and seeded, unless `FUZZ_SECONDS` asks for a long run from a new seed. */
export function runs(numRuns) {
  const seconds = Number(process.env.FUZZ_SECONDS ?? 0);
  return seconds ? { numRuns: Number.MAX_SAFE_INTEGER, interruptAfterTimeLimit: seconds * 1000 } : { seed: 1, numRuns };
}
