import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { Command } from 'commander';
import { expect, test } from 'vitest';
import { BINARY, ROOT, rowfence } from '../support/site.ts';

// One spawn for each command would cost a dozen seconds, so their help is rendered here.
const program = new Command('rowfence');
const folder = join(ROOT, 'gateway/cli/commands');
for (const file of readdirSync(folder)) (await import(join(folder, file))).register(program);

function descendants(parent, words) {
  return parent.commands.flatMap((command) => {
    const path = `${words} ${command.name()}`;
    return [{ path, command }, ...descendants(command, path)];
  });
}

test('rowfence --help lists every command, and has an example', async () => {
  const { status, stdout } = await rowfence(['--help']);
  expect(status).toBe(0);
  for (const command of program.commands) expect(stdout).toMatch(new RegExp(`^  ${command.name()}\\b`, 'm'));
  expect(stdout).toMatch(/^Example:\n {2}rowfence /m);
});

test('help for a reader that has left is no crash', async () => {
  const child = spawn(process.execPath, [BINARY, 'init', '--help']);
  child.stdout.destroy();
  expect(await once(child, 'close')).toEqual([0, null]);
});

test.each(descendants(program, 'rowfence'))('$path --help has an example of that command', ({ path, command }) => {
  let help = '';
  command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp();
  expect(help.split(/^Examples?:$/m)[1] ?? '').toContain(path);
});
