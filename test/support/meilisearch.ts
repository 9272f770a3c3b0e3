import { randomUUID } from 'node:crypto';
import { RealServer } from './real-server.ts';
import { until } from './waiting.ts';

/** Meilisearch, with its master key in `headers`. */
export class Meilisearch extends RealServer {
  async start() {
    const key = randomUUID();
    const address = `127.0.0.1:${await this.pickPort()}`;
    this.headers = { authorization: `Bearer ${key}` };
    const flags = `--http-addr ${address} --master-key ${key} --env production --no-analytics --log-level WARN`;
    await this.launch(['meilisearch', ...flags.split(' ')], '/health');
  }

  /** A write is only queued: this waits until the queue is empty. */
  settled() {
    return until(async () => (await this.direct('GET /tasks?statuses=enqueued,processing')).results.length === 0);
  }
}
