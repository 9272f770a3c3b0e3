import { execFileSync, spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { freePort } from './free-port.ts';

const DEBIAN = '/usr/lib/postgresql';
const versions = existsSync(DEBIAN) ? readdirSync(DEBIAN).sort((a, b) => Number(b) - Number(a)) : [];
const folders = [...versions.map((version) => join(DEBIAN, version, 'bin')), ...process.env.PATH.split(delimiter)];
const BIN = folders.find((folder) => existsSync(join(folder, 'initdb')) && existsSync(join(folder, 'postgres')));

/** For `describe.skipIf(NO_POSTGRES)`. It is never true in CI, where a missing server is a failure. */
export const NO_POSTGRES = BIN === undefined;
if (NO_POSTGRES) {
  const message = 'PostgreSQL is not installed (Debian: apt-get install postgresql)';
  if (process.env.CI) throw new Error(message);
  console.warn(`${message}; its tests are skipped.`);
}

/** Runs SQL on a connection of its own, and gives the rows. */
export async function sql(url, text, values = undefined) {
  const client = new pg.Client(url);
  client.on('error', () => {});
  await client.connect();
  try {
    return (await client.query(text, values)).rows;
  } finally {
    await client.end();
  }
}

/** A throw-away cluster on loopback. Start one for a test file, and give each test a database of its own. */
export class Postgres {
  dir = mkdtempSync(join(tmpdir(), 'rowfence-postgres-'));
  port;
  child;
  exited;
  fsync;

  static async create({ fsync = 'off' } = {}) {
    const cluster = Object.assign(new Postgres(), { fsync });
    const user = serverUser();
    if (user.uid !== undefined) chownSync(cluster.dir, user.uid, user.gid);
    const flags = ['-D', cluster.dir, '-U', 'postgres', '-A', 'trust', '-E', 'UTF8', '--no-locale', '--no-sync'];
    const initdb = spawn(join(BIN, 'initdb'), flags, { ...user, cwd: cluster.dir, stdio: ['ignore', 'ignore', 2] });
    const [status] = await once(initdb, 'close');
    if (status !== 0) throw new Error(`initdb exited ${status}`);
    cluster.port = await freePort();
    await cluster.start();
    return cluster;
  }

  url(database = 'postgres', role = 'postgres') {
    return `postgres://${role}@127.0.0.1:${this.port}/${database}`;
  }

  /** The superuser's URL of a new, empty database. */
  async createDatabase() {
    const name = `test_${randomBytes(6).toString('hex')}`;
    await sql(this.url(), `CREATE DATABASE ${name}`);
    return this.url(name);
  }

  /** Starts the server, on the same port each time, and waits until it answers. */
  async start() {
    const flags = ['-D', this.dir, '-h', '127.0.0.1', '-p', String(this.port), '-k', ''];
    // The machine does not crash in a test, so what the server has handed to the kernel is safe.
    flags.push('-c', `fsync=${this.fsync}`);
    const child = spawn(join(BIN, 'postgres'), flags, { ...serverUser(), cwd: this.dir, stdio: 'pipe' });
    let log = '';
    child.stderr.on('data', (chunk) => {
      log += chunk;
    });
    this.child = child;
    this.exited = once(child, 'close');
    while (!(await sql(this.url(), 'SELECT 1').catch(() => false))) {
      if (child.exitCode !== null) throw new Error(`postgres exited ${child.exitCode}: ${log}`);
      await sleep(25);
    }
  }

  /** `fast` is an orderly shutdown; `immediate` is a crash, from which the next start recovers. */
  async stop(mode = 'fast') {
    this.child.kill(mode === 'fast' ? 'SIGINT' : 'SIGQUIT');
    await this.exited;
  }

  async restart(mode = 'fast') {
    await this.stop(mode);
    await this.start();
  }

  async close() {
    await this.stop('immediate');
    rmSync(this.dir, { recursive: true, force: true });
  }
}

/** PostgreSQL refuses to run as root. */
function serverUser() {
  if (process.getuid() !== 0) return {};
  const id = (flag) => Number(execFileSync('id', [flag, 'nobody']));
  return { uid: id('-u'), gid: id('-g') };
}
