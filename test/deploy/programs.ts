import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { createInterface } from 'node:readline';
import { promisify } from 'node:util';
import { onTestFinished } from 'vitest';

/** For `skipIf`. It is never true in CI, where what is missing is a failure. */
export function skipUnless(present, message) {
  if (present) return false;
  if (process.env.CI) throw new Error(message);
  console.warn(`${message}; its tests are skipped.`);
  return true;
}

export function lacks(program) {
  const found = process.env.PATH.split(delimiter).some((folder) => existsSync(join(folder, program)));
  return skipUnless(found, `${program} is not installed`);
}

/** The `bin` folder of a release of Node, such as `20.19`, among those that TEST_NODES lists like a PATH. */
export async function findNode(release) {
  for (const folder of (process.env.TEST_NODES ?? '').split(delimiter).filter(Boolean)) {
    if ((await run([join(folder, 'node'), '--version'])).startsWith(`v${release}.`)) return folder;
  }
  skipUnless(false, `TEST_NODES names no bin folder of Node ${release}`);
}

/** This environment as a user's shell has it, with `folders` first on the PATH. */
export function shellEnv(...folders) {
  // What `npm test` adds would lend this checkout's programs and prefix to an install elsewhere.
  const own = Object.entries(process.env).filter(([name]) => !/^npm_(?!config_)|^npm_config_.*prefix$/.test(name));
  const path = process.env.PATH.split(delimiter).filter((folder) => !folder.includes('node_modules'));
  return { ...Object.fromEntries(own), PATH: [...folders, ...path].join(delimiter), npm_config_prefer_offline: 'true' };
}

/** Runs a program that must succeed, and gives its output. */
export async function run([program, ...args], options = {}) {
  return (await promisify(execFile)(program, args, options)).stdout;
}

/** Starts a server for the length of the test, and waits for a line of its output that matches `ready`. */
export async function start([program, ...args], options, ready) {
  const child = spawn(program, args, { ...options, stdio: ['ignore', 'pipe', 'pipe'] });
  const exited = once(child, 'close').then(([status]) => status);
  const stop = (signal = 'SIGTERM') => {
    child.kill(signal);
    return exited;
  };
  onTestFinished(() => stop('SIGKILL'));
  const lines = [];
  const line = await new Promise((resolve, reject) => {
    for (const output of [child.stdout, child.stderr]) {
      createInterface(output).on('line', (line) => (ready.test(line) ? resolve(line) : lines.push(line)));
    }
    exited.then((status) => reject(new Error(`${program} exited ${status}: ${lines.join('\n')}`)), reject);
  });
  return { line, stop };
}

export async function startGateway(command, options) {
  const { line, stop } = await start(command, options, /"msg":"listening"/);
  return { ...JSON.parse(line), stop };
}
