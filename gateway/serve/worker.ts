import { setTimeout as sleep } from 'node:timers/promises';
import { Gateway } from './gateway.ts';
import type { Logs } from './logs.ts';
import { shutDown } from './service.ts';
import { HELLO, type Question, type Reply } from './worker-link.ts';

const FOLLOW_MS = 500;

/** One process of `serve --workers`. Its settings are the primary's, so a replacement is like the one it replaces. */
export function runWorker(logs: Logs, stopAsked: Promise<unknown>): void {
  let gateway: Gateway | undefined;
  const reply = (message: Reply) => process.send?.(message, undefined, undefined, () => {});

  async function answer(question: Question): Promise<unknown> {
    if (question.topic !== 'start') return gateway?.[question.topic]();
    const opened = await Gateway.open(question.settings, logs, true);
    const url = await opened.listen();
    gateway = opened;
    void followStore(opened);
    void stopAsked.then(() => shutDown(opened, logs, question.settings.shutdownGraceMs));
    return url;
  }

  // A hang-up sent to the whole group reaches the primary too, which asks for the reload.
  process.on('SIGHUP', () => {});
  process.on('message', ({ id, ...question }: Question & { id?: number }) => {
    // The counts of rates travel the same way.
    if (id === undefined) return;
    answer(question).then(
      (value) => reply({ id, value }),
      (error: Error) => reply({ id, error: error.message }),
    );
  });
  reply({ id: HELLO });
}

/** A worker notices a store that was rolled back only if it had seen the rows, so it looks even when it is idle. */
async function followStore(gateway: Gateway): Promise<never> {
  for (;;) await gateway.problems().then(() => sleep(FOLLOW_MS));
}
