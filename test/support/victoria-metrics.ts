import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { vi } from 'vitest';
import { stringify } from 'yaml';
import { freePort } from './free-port.ts';

/** For `describe.skipIf(NO_VICTORIA_METRICS)`. It is never true in CI, where a missing server is a failure. */
export const NO_VICTORIA_METRICS = ['victoria-metrics', 'vmauth'].some((name) => spawnSync(name, ['-version']).error);
if (NO_VICTORIA_METRICS) {
  const message = 'VictoriaMetrics is not installed (Debian: apt-get install victoria-metrics)';
  if (process.env.CI) throw new Error(message);
  console.warn(`${message}; its tests are skipped.`);
}

const PATIENCE = { timeout: 30_000, interval: 50 };

/** A throw-away VictoriaMetrics on loopback, with a vmauth in front of it. */
export class VictoriaMetrics {
  dir = mkdtempSync(join(tmpdir(), 'rowfence-victoria-'));
  running = new Map();
  url;
  vmauthUrl;

  async start() {
    this.url = `http://127.0.0.1:${await freePort()}`;
    await this.run('victoria-metrics', this.url, `-storageDataPath=${join(this.dir, 'data')}`);
    this.vmauthUrl = `http://127.0.0.1:${await freePort()}`;
  }

  /** Stores samples in Prometheus's text format, and waits until each line's series can be found. */
  async insert(lines) {
    await fetch(`${this.url}/api/v1/import/prometheus`, { method: 'POST', body: `${lines.join('\n')}\n` });
    await vi.waitUntil(async () => {
      await fetch(`${this.url}/internal/force_flush`);
      const found = await fetch(`${this.url}/api/v1/export?match[]={__name__!=""}`);
      return (await found.text()).split('\n').length > lines.length;
    }, PATIENCE);
  }

  /** Starts vmauth anew. `users` maps each bearer token to the query that vmauth adds for it. */
  async authorize(users) {
    await this.stop('vmauth');
    const file = join(this.dir, 'vmauth.yaml');
    const entries = Object.entries(users).map(([name, query]) => ({
      bearer_token: name,
      url_prefix: this.url + query,
    }));
    writeFileSync(file, stringify({ users: entries }));
    await this.run('vmauth', this.vmauthUrl, `-auth.config=${file}`);
  }

  async run(program, url, ...flags) {
    const child = spawn(program, [`-httpListenAddr=${new URL(url).host}`, ...flags], {
      stdio: ['ignore', 'ignore', 'pipe'],
    });
    let log = '';
    child.stderr.on('data', (chunk) => {
      log += chunk;
    });
    this.running.set(program, { child, exited: once(child, 'close') });
    await vi.waitUntil(() => {
      if (child.exitCode !== null) throw new Error(`${program} exited ${child.exitCode}: ${log}`);
      return fetch(`${url}/health`).catch(() => false);
    }, PATIENCE);
  }

  async stop(program) {
    const { child, exited } = this.running.get(program) ?? {};
    child?.kill('SIGKILL');
    await exited;
  }

  async close() {
    await Promise.all([...this.running.keys()].map((program) => this.stop(program)));
    rmSync(this.dir, { recursive: true, force: true });
  }
}
