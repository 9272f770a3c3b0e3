import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { vi } from 'vitest';
import { freePort } from './free-port.ts';

/** For `describe.skipIf(NO_PROMETHEUS)`. It is never true in CI, where a missing server is a failure. */
export const NO_PROMETHEUS = ['prometheus', 'promtool'].some((name) => spawnSync(name, ['--version']).error);
if (NO_PROMETHEUS) {
  const message = 'Prometheus is not installed (Debian: apt-get install prometheus)';
  if (process.env.CI) throw new Error(message);
  console.warn(`${message}; its tests are skipped.`);
}

/** Every series has a sample each minute, from `FIRST` to `LAST`, in seconds. */
export const FIRST = 1_700_000_040;
export const LAST = FIRST + 1200;

/** A throw-away Prometheus on loopback that scrapes nothing. Its admin API is on, so that a test could do harm. */
export class Prometheus {
  dir = mkdtempSync(join(tmpdir(), 'rowfence-prometheus-'));
  url;
  child;
  exited;

  /** `series` maps each series, in the text format, to its constant value. */
  async start(series) {
    const [samples, data, config] = ['samples.txt', 'data', 'prometheus.yml'].map((name) => join(this.dir, name));
    const lines = [];
    for (const [name, value] of Object.entries(series)) {
      for (let time = FIRST; time <= LAST; time += 60) lines.push(`${name} ${value} ${time}\n`);
    }
    writeFileSync(samples, `${lines.join('')}# EOF\n`);
    writeFileSync(config, '{}');
    execFileSync('promtool', ['tsdb', 'create-blocks-from', 'openmetrics', samples, data], { stdio: 'pipe' });

    this.url = `http://127.0.0.1:${await freePort()}`;
    const flags = [
      `--config.file=${config}`,
      `--storage.tsdb.path=${data}`,
      '--storage.tsdb.retention.time=100y',
      `--web.listen-address=${new URL(this.url).host}`,
      '--web.enable-admin-api',
      '--web.enable-lifecycle',
      '--web.enable-remote-write-receiver',
    ];
    this.child = spawn('prometheus', flags, { stdio: ['ignore', 'ignore', 'pipe'] });
    this.exited = once(this.child, 'close');
    let log = '';
    this.child.stderr.on('data', (chunk) => {
      log += chunk;
    });
    await vi.waitUntil(
      async () => {
        if (this.child.exitCode !== null) throw new Error(`prometheus exited ${this.child.exitCode}: ${log}`);
        return (await fetch(`${this.url}/-/ready`).catch(() => undefined))?.ok;
      },
      { timeout: 30_000, interval: 50 },
    );
  }

  /** Asks the server itself, with no gateway between. */
  async ask(path, parameters) {
    const response = await fetch(`${this.url}/api/v1/${path}`, {
      method: 'POST',
      body: new URLSearchParams(parameters),
    });
    return response.json();
  }

  async close() {
    this.child?.kill('SIGKILL');
    await this.exited;
    rmSync(this.dir, { recursive: true, force: true });
  }
}
