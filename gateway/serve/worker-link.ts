import cluster from 'node:cluster';
import type { Readable } from 'node:stream';
import { InputError } from '../config/input-error.ts';
import type { Settings } from '../config/settings.ts';
import type { LineSink } from './line-sink.ts';
import type { Logs } from './logs.ts';

/** Longer than the store may take to fail. */
const ANSWER_MS = 3000;

/** The id of a worker's first message, which says that it can be asked. */
export const HELLO = 0;

export type Topic = 'reload' | 'problems' | 'metrics';
export type Question = { readonly topic: Topic } | { readonly topic: 'start'; readonly settings: Settings };
export type Reply = { readonly id: number; readonly value?: unknown; readonly error?: string };

/** The primary's end of one worker process. */
export class WorkerLink {
  /** Says how the process ended, once its last log line has been passed on. */
  readonly ended: Promise<string>;
  readonly #worker;
  readonly #awaited = new Map<number, (reply: Omit<Reply, 'id'>) => void>();
  #asked = HELLO;

  constructor(logs: Logs) {
    cluster.setupPrimary({ silent: true, serialization: 'advanced' });
    this.#worker = cluster.fork();
    const child = this.#worker.process;
    relayLines(child.stdout, logs.stdout);
    relayLines(child.stderr, logs.stderr);
    this.#worker.on('error', () => this.kill('SIGKILL'));
    this.#worker.on('message', (reply: Reply) => this.#awaited.get(reply.id)?.(reply));
    this.ended = new Promise((resolve) => {
      child.on('close', (status, signal) => {
        const how = `it ended with ${signal ?? `status ${status}`}`;
        for (const settle of this.#awaited.values()) settle({ error: `A worker did not answer: ${how}.` });
        resolve(how);
      });
    });
  }

  /** Has the worker open its gateway and listen, and gives the URL. */
  async start(settings: Settings): Promise<string> {
    await this.#reply(HELLO);
    return (await this.#reply(this.#send({ topic: 'start', settings }))) as string;
  }

  /** Gives nothing if the worker has ended or is stuck. */
  async ask<T>(topic: Topic): Promise<T | undefined> {
    const id = this.#send({ topic });
    const late = setTimeout(() => this.#awaited.get(id)?.({}), ANSWER_MS);
    const value = await this.#reply(id).catch(() => undefined);
    clearTimeout(late);
    return value as T | undefined;
  }

  kill(signal: NodeJS.Signals): void {
    this.#worker.process.kill(signal);
  }

  #send(question: Question): number {
    const id = ++this.#asked;
    this.#worker.send({ id, ...question }, () => {});
    return id;
  }

  #reply(id: number): Promise<unknown> {
    return new Promise((resolve, reject) => {
      this.#awaited.set(id, ({ value, error }) => {
        this.#awaited.delete(id);
        if (error === undefined) resolve(value);
        else reject(new InputError(error));
      });
    });
  }
}

/**
 * Through one writer, the lines of several workers cannot interleave. `readline` would not do: it passes on the half
 * line that a killed worker leaves, and newer releases also split at U+2028, which a caller can have logged.
 */
function relayLines(from: Readable | null, to: LineSink): void {
  let unfinished = '';
  from?.setEncoding('utf8').on('data', (text: string) => {
    const lines = (unfinished + text).split('\n');
    unfinished = lines.pop() ?? '';
    for (const line of lines) to.write(`${line}\n`);
  });
}
