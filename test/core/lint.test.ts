import { spawnSync } from 'node:child_process';
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { ROOT, Site } from '../support/site.ts';

const FILES = {
  'core/reads-a-file.ts': [`export { readFileSync } from 'node:fs';`, 'noRestrictedImports'],
  'core/mcp/opens-a-socket.ts': [`export { request } from 'undici';`, 'noRestrictedImports'],
  'core/loads-later.ts': [`export const fs = import('fs/promises');`, 'noRestrictedImports'],
  'core/fetches.ts': [`export const ask = fetch;`, 'noRestrictedGlobals'],
  'core/reads-the-environment.ts': [`export const { env } = process;`, 'noRestrictedGlobals'],
  'core/imports-the-store.ts': [`export { newRef } from '../store/ledger/ref.ts';`, 'noRestrictedImports'],
  'proxy/imports-a-tool.ts': [`export { trialParts } from '../tools/local.ts';`, 'noRestrictedImports'],
  'proxy/makes-a-permit.ts': [
    `import { issuePermit } from '../core/permit.ts';\nexport const make = issuePermit;`,
    'noPrivateImports',
  ],
  'tools/makes-a-verdict.ts': [
    `import { issueVerdict } from '../core/verdict.ts';\nexport const make = issueVerdict;`,
    'noPrivateImports',
  ],
  'serve/writes-an-answer.ts': [
    `import { ownVerdict } from '../core/verdict.ts';\nexport const make = ownVerdict;`,
    'noPrivateImports',
  ],
  'proxy/takes-them-all.ts': [
    `import * as all from '../core/verdict.ts';\nexport const make = all.issueVerdict;`,
    'noNamespaceImport',
  ],
};

test('the linter keeps I/O out of the core, and the making of permits and verdicts in it', () => {
  const site = new Site();
  onTestFinished(() => site.close());
  for (const name of ['biome.json', 'package.json', 'gateway'])
    cpSync(join(ROOT, name), site.path(name), { recursive: true });
  for (const [name, [code]] of Object.entries(FILES)) site.write(`gateway/${name}`, code);
  const flags = ['lint', '--vcs-enabled=false', '--reporter=github', '--max-diagnostics=none', 'gateway'];
  const { stdout } = spawnSync(join(ROOT, 'node_modules/.bin/biome'), flags, { cwd: site.dir, encoding: 'utf8' });
  const found = Array.from(stdout.matchAll(/title=lint\/\w+\/(\w+),file=\S*?gateway\/([^,]+)/g), ([, rule, file]) => [
    file,
    rule,
  ]);
  expect(Object.fromEntries(found)).toEqual(
    Object.fromEntries(Object.entries(FILES).map(([name, [, rule]]) => [name, rule])),
  );
});
