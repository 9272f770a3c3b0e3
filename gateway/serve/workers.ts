import cluster, { type Worker } from 'node:cluster';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import type { Readable } from 'node:stream';
import { InputError } from '../config/input-error.ts';
import type { Service } from './gateway.ts';
import type { LineSink } from './line-sink.ts';
import type { Logs } from './logs.ts';

const RESTART_MS = 1000;

type Question = 'listen' | 'reload' | 'problems' | 'metrics';
type Reply = { readonly id: number; readonly value?: unknown; readonly error?: string };

/** The primary of `serve --workers`. It takes no requests, and answers for its workers as one service. */
export class Workers implements Service {
  readonly #count: number;
  readonly #logs: Logs;
  /** Each worker that runs, and whether it listens yet. */
  readonly #workers = new Map<Worker, boolean>();
  #asked = 0;
  #closing = false;

  constructor(count: number, logs: Logs) {
    this.#count = count;
    this.#logs = logs;
    cluster.setupPrimary({ silent: true, serialization: 'advanced' });
  }

  async listen(): Promise<string> {
    const [url = ''] = await Promise.all(Array.from({ length: this.#count }, () => this.#start()));
    return url;
  }

  reload(): void {
    void this.#askAll('reload');
  }

  async problems(): Promise<string[]> {
    if (this.#closing) return ['draining: the gateway is shutting down'];
    const answers = await this.#askAll<string[]>('problems');
    return answers.length === 0 ? ['workers: none is running'] : [...new Set(answers.flat())];
  }

  async metrics(): Promise<object[][]> {
    return (await this.#askAll<object[][]>('metrics')).flat();
  }

  async close(): Promise<void> {
    this.#closing = true;
    const processes = Array.from(this.#workers.keys(), (worker) => worker.process);
    for (const each of processes) each.kill('SIGTERM');
    await Promise.all(processes.map((each) => once(each, 'close')));
  }

  async #start(): Promise<string> {
    const worker = cluster.fork().setMaxListeners(0);
    this.#workers.set(worker, false);
    // Through one writer, the lines of several workers cannot interleave.
    relayLines(worker.process.stdout, this.#logs.stdout);
    relayLines(worker.process.stderr, this.#logs.stderr);
    worker.on('error', () => worker.process.kill('SIGKILL'));
    worker.process.on('close', (status, signal) => {
      const wasListening = this.#workers.get(worker);
      this.#workers.delete(worker);
      if (wasListening) this.#replace(`it ended with ${signal ?? `status ${status}`}`);
    });
    await replyTo(worker, 0);
    const url = await this.#ask<string>(worker, 'listen');
    this.#workers.set(worker, true);
    return url;
  }

  #replace(problem: string): void {
    if (this.#closing) return;
    this.#logs.report('starting another worker', { problem });
    setTimeout(() => {
      if (!this.#closing) this.#start().catch((error: Error) => this.#replace(error.message));
    }, RESTART_MS);
  }

  /** A worker that ends before it has answered is left out. */
  async #askAll<T>(question: Question): Promise<T[]> {
    const listening = [...this.#workers].filter(([, listens]) => listens);
    const answers = await Promise.allSettled(listening.map(([worker]) => this.#ask<T>(worker, question)));
    return answers.flatMap((answer) => (answer.status === 'fulfilled' ? [answer.value as T] : []));
  }

  #ask<T>(worker: Worker, question: Question): Promise<T> {
    const id = ++this.#asked;
    worker.send({ id, question }, () => {});
    return replyTo(worker, id) as Promise<T>;
  }
}

/** The worker's side. It says first whether it could open its gateway. */
export async function answerPrimary(opening: Promise<Service>): Promise<Service> {
  const reply = (id: number, answer: Promise<unknown>) =>
    answer
      .then((value): Reply => ({ id, value }))
      .catch((error: Error): Reply => ({ id, error: error.message }))
      .then((message) => new Promise((sent) => process.send?.(message, undefined, undefined, sent)));
  process.on('message', async ({ id, question }: { id: number; question: Question }) => {
    const answer = opening.then((service): unknown => service[question]());
    await reply(id, answer);
    if (question === 'listen') await answer.catch(() => process.exit(2));
  });
  await reply(
    0,
    opening.then(() => undefined),
  );
  return opening.catch(() => process.exit(2));
}

function replyTo(worker: Worker, id: number): Promise<unknown> {
  return new Promise((resolve, reject) => {
    const settle = (reply: Reply) => {
      if (reply.id !== id) return;
      worker.off('message', settle).off('disconnect', ended);
      if (reply.error === undefined) resolve(reply.value);
      else reject(new InputError(reply.error));
    };
    const ended = () => settle({ id, error: 'A worker ended unexpectedly.' });
    worker.on('message', settle).on('disconnect', ended);
    if (!worker.isConnected()) ended();
  });
}

function relayLines(from: Readable | null, to: LineSink): void {
  if (from) createInterface(from).on('line', (line) => to.write(`${line}\n`));
}
