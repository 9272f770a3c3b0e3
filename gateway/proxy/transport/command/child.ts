import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { setImmediate } from 'node:timers/promises';
import type { Limits, Report } from '../../../config/settings.ts';
import { UpstreamFailure } from '../../../core/denial.ts';
import { type Launch, SLICE_VARIABLE } from '../../../core/launch.ts';
import { STEP_LENGTH } from '../../../core/work.ts';
import type { Budget, Lease } from '../../budget.ts';
import type { Turns } from '../../turns.ts';
import { asLine, LineSplitter } from './lines.ts';
import type { Reaper } from './reaper.ts';
import { logStderr } from './stderr-log.ts';

/** From the closing of its stdin, as MCP's stdio transport has it. */
const [TERM_AFTER_MS, KILL_AFTER_MS] = [250, 1000];
/** How long a process's last words are waited for. A child that left its group may keep the pipes open for good. */
const LAST_WORDS_MS = 1000;
const LAST_LINES = 5;

/** What all the processes of one server share. */
export interface Surroundings {
  readonly limits: Limits;
  readonly budget: Budget;
  readonly turns: Turns;
  readonly reaper: Reaper;
  /** A command that only tries calls has no log, and no ledger. It tells of stderr in a failure's reason. */
  readonly report: Report | undefined;
}

export interface Start {
  readonly launch: Launch;
  readonly secret: string | undefined;
  readonly tenant: string;
  /** The processes whose place it takes have gone. */
  readonly after: Promise<unknown>;
}

interface Listener {
  /** The next line waits for this one. What it throws is a fault. */
  line(line: Buffer[]): Promise<void>;
  fault(reason: unknown): void;
}

function environmentOf({ env, slice }: Launch, secret = ''): NodeJS.ProcessEnv {
  const { PATH, HOME } = process.env;
  const own = Object.fromEntries(env.map(([name, parts]) => [name, parts.join(secret)]));
  return { PATH, HOME, ...own, [SLICE_VARIABLE]: slice };
}

/** The system has one code for a missing program and a missing folder. */
function cannotStart({ command, cwd }: Launch, code: string): string {
  return `the command "${command[0]}" cannot start: ${existsSync(cwd) ? code : `its "cwd", ${cwd}, does not exist`}`;
}

/** One program, in a process group of its own, that reads and writes lines. */
export class Child {
  readonly #started: Promise<ChildProcessWithoutNullStreams | undefined>;
  readonly #unsentLease: Lease;
  readonly #lastLines: string[] = [];
  #unsentBytes = 0;
  #exited: Promise<unknown> | undefined;
  #stopped: Promise<void> | undefined;

  constructor(
    private readonly around: Surroundings,
    private readonly start: Start,
    private readonly listener: Listener,
  ) {
    this.#unsentLease = around.budget.lease(start.tenant);
    this.#started = start.after
      .then(() => (this.#stopped ? undefined : this.#spawn()))
      // Node's message would quote a value that it refuses, and that may be the secret.
      .catch(({ code }) => void this.#fault(cannotStart(start.launch, code)));
  }

  /** Throws if the process has left too much unread, or the budget has no room. */
  write(json: string): void {
    if (this.#unsentBytes > this.around.limits.requestBytes) {
      throw new UpstreamFailure(502, 'the process does not read its stdin');
    }
    const line = asLine(json);
    const count = (bytes: number) => {
      this.#unsentLease.hold(this.#unsentBytes + bytes);
      this.#unsentBytes += bytes;
    };
    count(line.length);
    const sent = () => count(-line.length);
    void this.#started.then((child) => (child ? child.stdin.write(line, sent) : sent()));
  }

  /** Resolves once the process and its group have gone. */
  stop(): Promise<void> {
    this.#stopped ??= this.#started.then(async (child) => {
      if (!child) return;
      child.stdin.end();
      const timers = [
        setTimeout(() => signalGroup(child, 'SIGTERM'), TERM_AFTER_MS),
        setTimeout(() => signalGroup(child, 'SIGKILL'), KILL_AFTER_MS),
      ];
      // One that the kernel holds cannot be killed, and must not hold up its successor.
      await within(2 * KILL_AFTER_MS, this.#exited);
      timers.forEach(clearTimeout);
      child.stdin.destroy();
      child.stdout.destroy();
      setTimeout(() => child.stderr.destroy(), LAST_WORDS_MS).unref();
    });
    return this.#stopped;
  }

  async #spawn(): Promise<ChildProcessWithoutNullStreams> {
    const { launch, secret, tenant } = this.start;
    const { reaper, report } = this.around;
    const [program = '', ...rest] = launch.command;
    const child = spawn(program, rest, { cwd: launch.cwd, env: environmentOf(launch, secret), detached: true });
    const { pid } = child;
    if (pid === undefined) throw (await once(child, 'error'))[0];
    const closed = new Promise((resolve) => child.on('close', resolve));
    this.#exited = new Promise((resolve) => child.on('exit', resolve)).then(() => {
      killGroup(pid, 'SIGKILL');
      reaper.forget(pid);
    });
    child.stdin.on('error', () => void this.#ended(child, closed, 'closed its stdin'));
    logStderr(child.stderr, secret, (fields) => {
      if (report) report('a process wrote to stderr', { tenant, pid, ...fields });
      else if (this.#lastLines.push(fields.line) > LAST_LINES) this.#lastLines.shift();
    });
    const read = this.#read(child).catch((reason) => this.#stopped ?? this.listener.fault(reason));
    // What it wrote before it went is still passed on.
    void Promise.race([read, this.#exited]).then(() =>
      this.#ended(child, Promise.all([read, closed]), 'closed its stdout'),
    );
    try {
      reaper.watch(pid);
    } catch (error) {
      killGroup(pid, 'SIGKILL');
      throw error;
    }
    return child;
  }

  async #read({ stdout }: ChildProcessWithoutNullStreams): Promise<void> {
    const { limits, budget, turns } = this.around;
    const lines = new LineSplitter(limits.responseBytes, budget.lease(this.start.tenant));
    try {
      for await (const chunk of stdout) {
        for (const line of this.#stopped ? [] : lines.feed(chunk)) {
          await this.listener.line(line);
          if (chunk.length > STEP_LENGTH) await turns.pause(this.start.tenant);
        }
        await setImmediate();
      }
    } finally {
      lines.drop();
    }
  }

  async #ended(child: ChildProcessWithoutNullStreams, lastWords: Promise<unknown>, otherwise: string): Promise<void> {
    await within(LAST_WORDS_MS, lastWords);
    const { exitCode, signalCode } = child;
    const how = signalCode ? `was ended by ${signalCode}` : exitCode === null ? otherwise : `exited with ${exitCode}`;
    this.#fault(`the process ${how}`);
  }

  #fault(reason: string): void {
    const said = this.#lastLines.length > 0 ? `. It said: ${this.#lastLines.join(' | ')}` : '';
    if (!this.#stopped) this.listener.fault(new UpstreamFailure(502, reason + said));
  }
}

/** Once the leader has been reaped its number may be another's. */
function signalGroup({ pid, exitCode, signalCode }: ChildProcessWithoutNullStreams, signal: NodeJS.Signals): void {
  if (pid !== undefined && exitCode === null && signalCode === null) killGroup(pid, signal);
}

function killGroup(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(-pid, signal);
  } catch {
    // Nothing is left of it.
  }
}

function within(ms: number, work: Promise<unknown> | undefined): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, ms);
    void work?.then(() => {
      clearTimeout(timer);
      resolve();
    });
  });
}
