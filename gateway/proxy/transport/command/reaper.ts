import { type ChildProcess, spawn } from 'node:child_process';

/** Reads `PID` and `-PID`, a line each. Its stdin ends when the gateway does, by whatever means. */
const PROGRAM = `
process.title = 'rowfence-reaper';
const groups = new Set();
const signal = (name) => groups.forEach((pid) => { try { process.kill(-pid, name); } catch { groups.delete(pid); } });
require('node:readline').createInterface(process.stdin)
  .on('line', (line) => (line > 0 ? groups.add(Number(line)) : groups.delete(-line)))
  .on('close', () => { signal('SIGTERM'); if (groups.size > 0) setTimeout(signal, 500, 'SIGKILL'); });
`;

/**
 * Ends the process groups that a gateway leaves behind when it is killed. A closed stdin ends most servers, but not one
 * that hangs, nor its children. The reaper is a process of its own, and runs only while there is a group to watch.
 */
export class Reaper {
  readonly #groups = new Set<number>();
  #process: ChildProcess | undefined;

  watch(group: number): void {
    this.#groups.add(group);
    if (this.#process) this.#process.stdin?.write(`${group}\n`);
    else this.#start();
  }

  forget(group: number): void {
    this.#groups.delete(group);
    this.#process?.stdin?.write(`-${group}\n`);
    if (this.#groups.size > 0) return;
    this.#process?.kill('SIGKILL');
    this.#process = undefined;
  }

  #start(): void {
    const started = spawn(process.execPath, ['-e', PROGRAM], {
      detached: true,
      env: {},
      stdio: ['pipe', 'ignore', 'ignore'],
    });
    // The next group starts another, which is told of them all.
    const lost = () => {
      if (this.#process === started) this.#process = undefined;
    };
    this.#process = started.on('error', lost).on('exit', lost);
    started.stdin?.on('error', lost).write([...this.#groups, ''].join('\n'));
  }
}
