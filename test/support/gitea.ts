import { execFile } from 'node:child_process';
import { chownSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { RealServer } from './real-server.ts';

const NOBODY = 65534;

/** Gitea on SQLite, with an administrator's token in `headers`. */
export class Gitea extends RealServer {
  async start() {
    const config = join(this.dir, 'app.ini');
    writeFileSync(config, settings(this.dir, await this.pickPort()));
    // Gitea refuses to run as root.
    const user = process.getuid() === 0 ? { uid: NOBODY, gid: NOBODY } : {};
    if (user.uid) for (const path of [this.dir, config]) chownSync(path, NOBODY, NOBODY);
    const options = { ...user, cwd: this.dir, env: { PATH: process.env.PATH, HOME: this.dir } };
    const flags = ['--work-path', this.dir, '--config', config];
    await this.launch(['gitea', ...flags, 'web'], '/api/healthz', options);
    const create = 'admin user create --admin --username gateway --email gateway@example.com --random-password';
    const token = '--must-change-password=false --access-token --access-token-scopes all';
    const { stdout } = await promisify(execFile)('gitea', [...flags, ...`${create} ${token}`.split(' ')], options);
    this.headers = { authorization: `token ${/\b[0-9a-f]{40}\b/.exec(stdout)[0]}` };
  }
}

/** Everything that would listen elsewhere or reach out is off. */
const settings = (dir, port) => `
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = ${port}
ROOT_URL = http://127.0.0.1:${port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
PATH = ${dir}/gitea.db
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
DISABLE_WEBHOOKS = true
[oauth2]
ENABLED = false
[openid]
ENABLE_OPENID_SIGNIN = false
[picture]
DISABLE_GRAVATAR = true
ENABLE_FEDERATED_AVATAR = false
[repository]
DISABLE_MIGRATIONS = true
[mirror]
ENABLED = false
[actions]
ENABLED = false
[cron.update_checker]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[log]
LEVEL = Warn
`;
