import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js';
import { ROOT } from './site.ts';

/**
 * One MCP filesystem server on `dir`, bridged from stdio to Streamable HTTP for any number of sessions. The bridge
 * guards nothing: capabilities, roots and all else cross it. `received` holds what the server was sent.
 */
export class FilesystemServer {
  dir = realpathSync(mkdtempSync(join(tmpdir(), 'rowfence-files-')));
  received = [];
  url;
  #sessions = new Map();
  /** Sessions pick their request ids alone, so each request goes on under a new one. */
  #asked = new Map();
  /** The server knows of one client, so its own requests go to the session that spoke last. */
  #latest;
  #http = createServer((request, response) => this.#serve(request, response));
  #child = new StdioClientTransport({
    command: process.execPath,
    args: [join(ROOT, 'node_modules/.bin/mcp-server-filesystem'), this.dir],
    stderr: 'ignore',
  });

  async start() {
    this.#child.onmessage = (message) => {
      const { session, id } = message.method ? { session: this.#latest, id: message.id } : this.#asked.get(message.id);
      // The client may have gone.
      session.send({ ...message, id }).catch(() => {});
    };
    await this.#child.start();
    await once(this.#http.listen(0, '127.0.0.1'), 'listening');
    this.url = `http://127.0.0.1:${this.#http.address().port}`;
  }

  #serve(request, response) {
    const session = this.#sessions.get(request.headers['mcp-session-id']) ?? this.#openSession();
    return session.handleRequest(request, response);
  }

  #openSession() {
    const session = new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (id) => this.#sessions.set(id, session),
    });
    session.onmessage = (message) => {
      this.received.push(message);
      this.#latest = session;
      if (!message.method || message.id === undefined) return this.#child.send(message);
      const id = randomUUID();
      this.#asked.set(id, { session, id: message.id });
      return this.#child.send({ ...message, id });
    };
    return session;
  }

  async close() {
    this.#http.close().closeAllConnections();
    await this.#child.close();
    rmSync(this.dir, { recursive: true, force: true });
  }
}
