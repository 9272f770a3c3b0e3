import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { chromium } from 'playwright-core';

const EXECUTABLE = process.env.PATH.split(delimiter)
  .map((folder) => join(folder, 'chromium'))
  .find(existsSync);

/** For `describe.skipIf(NO_BROWSER)`. It is never true in CI, where a missing browser is a failure. */
export const NO_BROWSER = EXECUTABLE === undefined;
if (NO_BROWSER) {
  const message = 'Chromium is not on PATH (Debian: apt-get install chromium)';
  if (process.env.CI) throw new Error(message);
  console.warn(`${message}; its tests are skipped.`);
}

export function launchBrowser() {
  const args = ['--disable-gpu', '--disable-quic', '--disable-background-networking', '--disable-component-update'];
  return chromium.launch({ executablePath: EXECUTABLE, args: [...args, '--disable-sync'] });
}
