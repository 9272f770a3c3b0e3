import { createServer, type Server } from 'node:http';
import { combine, type Snapshot } from './snapshots.ts';

/** One gateway process, or several taken together. */
export interface Observed {
  /** Why it should get no traffic just now. Empty when it is ready. */
  problems(): Promise<string[]>;
  /** One snapshot for each process. */
  metrics(): Promise<Snapshot[]>;
}

type Page = [status: number, body: string, type?: string];

/** The admin port: three pages, and nothing else. */
export function createAdminServer(observed: Observed): Server {
  return createServer(async ({ method, url = '' }, response) => {
    const path = method === 'GET' || method === 'HEAD' ? url.split('?')[0] : undefined;
    const [status, body, type] = await page(path, observed).catch((error: Error): Page => [500, `${error.message}\n`]);
    response.writeHead(status, { 'content-type': type ?? 'text/plain; charset=utf-8' }).end(body);
  });
}

async function page(path: string | undefined, observed: Observed): Promise<Page> {
  if (path === '/healthz') return [200, 'ok\n'];
  if (path === '/readyz') {
    const problems = await observed.problems();
    return problems.length === 0 ? [200, 'ready\n'] : [503, `${problems.join('\n')}\n`];
  }
  if (path === '/metrics') {
    const registry = combine(await observed.metrics());
    return [200, await registry.metrics(), registry.contentType];
  }
  return [404, 'not found\n'];
}
