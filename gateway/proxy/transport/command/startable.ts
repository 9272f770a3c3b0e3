import { accessSync, closeSync, constants, openSync, readSync, statSync } from 'node:fs';
import { basename, delimiter, resolve } from 'node:path';
import type { CommandUpstream } from '../../../config/settings.ts';
import { ONE_NAME } from '../../../core/launch.ts';

/** Why a command cannot start, as far as that can be told without starting it. */
export function startProblem({ command: [program = ''], env, cwd }: CommandUpstream): string | undefined {
  const cannot = (why: string) => `the command "${program}" cannot start: ${why}`;
  if (!cwd.match(ONE_NAME) && !isUsable(cwd, 'isDirectory'))
    return cannot(`its "cwd", ${cwd}, is no folder to start in`);
  const folders = (env.PATH ?? process.env.PATH ?? '/usr/bin:/bin').split(delimiter);
  const find = (name: string) =>
    (name.includes('/') ? [''] : folders)
      .map((folder) => resolve(cwd, folder, name))
      .find((path) => isUsable(path, 'isFile'));

  const path = find(program);
  if (!path && program.includes('/')) return cannot(`${resolve(cwd, program)} is missing, or may not be run`);
  if (!path && /\s/.test(program)) return cannot('no shell splits it. Write each argument as an item of the list');
  if (!path) return cannot('it is not on the PATH. Install it, or write its whole path');
  const [, first, second] = /^#![ \t]*([^ \t\n]+)[ \t]*([^ \t\n]*)/.exec(headOf(path)) ?? [];
  const interpreter = first && basename(first) === 'env' && second && !second.startsWith('-') ? second : first;
  if (!interpreter || find(interpreter)) return undefined;
  return cannot(`its first line asks for ${JSON.stringify(interpreter)}, which is not there`);
}

function isUsable(path: string, kind: 'isFile' | 'isDirectory'): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path)[kind]();
  } catch {
    return false;
  }
}

/** A program may be one that can be run and not read. */
function headOf(path: string): string {
  const head = Buffer.alloc(256);
  try {
    const file = openSync(path, 'r');
    const length = readSync(file, head);
    closeSync(file);
    return head.toString('utf8', 0, length);
  } catch {
    return '';
  }
}
