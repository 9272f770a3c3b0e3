import { statSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { createMissingKeys } from '../../gateway/config/keys.ts';
import { scratch } from './scratch.ts';

const { site } = scratch();

test.each([0o000, 0o077])('under the umask %i, public keys are readable and the others are not', async (mask) => {
  const before = process.umask(mask);
  onTestFinished(() => void process.umask(before));
  const paths = await createMissingKeys({ state: site.path(`state-${mask}`) });
  const modes = paths.map((path) => [path.split('.').at(-2).split('/').at(-1), statSync(path).mode & 0o777]);
  expect(Object.fromEntries(modes)).toEqual({ private: 0o600, seal: 0o600, pub: 0o644, verify: 0o644 });
});
