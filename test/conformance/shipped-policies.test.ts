import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT, rowfence } from '../support/site.ts';

const POLICIES = readdirSync(join(ROOT, 'policies')).filter((name) => !name.endsWith('.cases.yaml'));

test.each(POLICIES)('policies/%s is valid, passes its cases and has one for every tool', async (name) => {
  const file = `policies/${name}`;
  const [checked, tested] = await Promise.all([
    rowfence(['policy', 'check', file]),
    rowfence(['policy', 'test', file, file.replace(/\.yaml$/, '.cases.yaml'), '--json']),
  ]);
  expect(checked).toMatchObject({ status: 0, stderr: '' });
  const { cases, uncovered } = JSON.parse(tested.stdout);
  expect(cases.filter(({ passed }) => !passed)).toEqual([]);
  expect(uncovered).toEqual([]);
  expect(tested.status).toBe(0);
});
