import { createServer, type Server } from 'node:http';
import { prometheusContentType } from 'prom-client';
import { metricsPage } from './metrics-page.ts';
import { readinessPage } from './readiness.ts';
import type { Service } from './service.ts';

type Page = [status: number, body: string, type?: string];

/** The admin port: three pages, and nothing else. */
export function createAdminServer(service: Service): Server {
  return createServer(async ({ method, url = '' }, response) => {
    const path = method === 'GET' || method === 'HEAD' ? url.split('?')[0] : undefined;
    const [status, body, type] = await page(path, service).catch((error: Error): Page => [500, `${error.message}\n`]);
    response.writeHead(status, { 'content-type': type ?? 'text/plain; charset=utf-8' }).end(body);
  });
}

async function page(path: string | undefined, service: Service): Promise<Page> {
  if (path === '/healthz') return [200, 'ok\n'];
  if (path === '/readyz') return readinessPage(await service.problems());
  if (path === '/metrics') return [200, await metricsPage(await service.metrics()), prometheusContentType];
  return [404, 'not found\n'];
}
