import { chmodSync, cpSync, existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll } from 'vitest';
import { ROOT } from '../support/site.ts';
import { run } from './programs.ts';

export function read(path) {
  return readFileSync(join(ROOT, path), 'utf8');
}

export const MANIFEST = JSON.parse(read('package.json'));

/** A folder outside the checkout that any user can enter. It is removed after the test file. */
export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'rowfence-deploy-'));
  chmodSync(folder, 0o755);
  afterAll(() => rmSync(folder, { recursive: true, force: true }), 120_000);
  return folder;
}

/** Copies what a commit of the working tree would hold. */
export async function copySources(to, keep = (_path) => true) {
  const listed = await run(['git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard'], { cwd: ROOT });
  for (const path of listed.split('\0')) {
    if (path && keep(path) && existsSync(join(ROOT, path))) cpSync(join(ROOT, path), join(to, path));
  }
}

/** The shell blocks under one heading of a page, so that the steps tested are the steps printed. */
export function steps(page, heading) {
  const section = read(page)
    .split(/^#{2,} /m)
    .find((text) => text.startsWith(`${heading}\n`));
  return [...section.matchAll(/^```sh\n(.*?)^```/gms)].map(([, script]) => script);
}
