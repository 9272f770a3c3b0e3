import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { RealServer } from './real-server.ts';
import { ROOT } from './site.ts';

/** json-server's own command, on a file that holds `collections`. */
export class JsonServer extends RealServer {
  async start(collections) {
    writeFileSync(join(this.dir, 'db.json'), JSON.stringify(collections));
    const flags = `db.json --host 127.0.0.1 --port ${await this.pickPort()} --quiet`;
    await this.launch([process.execPath, join(ROOT, 'node_modules/.bin/json-server'), ...flags.split(' ')], '/db');
  }
}
