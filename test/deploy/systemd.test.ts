import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { ROOT } from '../support/site.ts';
import { lacks, run } from './programs.ts';

const UNIT = join(ROOT, 'deploy/systemd/rowfence.service');

describe.skipIf(lacks('systemd-analyze'))('the unit', () => {
  test('has no line that systemd would ignore', async () => {
    // It exits 0 after an unknown key or a bad value, so its warnings are what counts.
    const report = await run(['sh', '-c', 'systemd-analyze verify "$0" 2>&1', UNIT]);
    expect(report.split('\n').filter((line) => line.includes('rowfence'))).toEqual([]);
  });

  test('has an exposure of at most 2 in 10', async () => {
    const report = await run(['systemd-analyze', 'security', '--offline=true', '--threshold=20', UNIT]);
    expect(report).toMatch(/exposure level for rowfence.service: [\d.]+ (OK|SAFE)/);
  });
});
