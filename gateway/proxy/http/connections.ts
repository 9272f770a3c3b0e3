import type { Socket } from 'node:net';

/** Of the limit, how much is cleared at once. It keeps the search's cost for each connection constant. */
const CLEARED_SHARE = 1 / 32;

/** What a connection is used for. */
export interface Connection {
  /** Whoever called on it last. Empty until someone has. */
  tenant: string;
  /** Its requests in progress that count as open calls. */
  calls: number;
  /** Grows with each use of any connection. */
  lastUse: number;
}

/** Bounds callers' connections. Past the limit, whoever has the most without a call loses those unused for longest. */
export class Connections {
  readonly #open = new Map<Socket, Connection>();
  #uses = 0;

  constructor(private readonly limit: number) {}

  add(socket: Socket): void {
    if (this.#open.size >= this.limit) this.#clear();
    if (this.#open.size >= this.limit) {
      socket.destroy();
      return;
    }
    this.#open.set(socket, { tenant: '', calls: 0, lastUse: ++this.#uses });
    socket.once('close', () => this.#open.delete(socket));
  }

  use(socket: Socket & { readonly _parent?: Socket }): Connection | undefined {
    // A request comes on the TLS socket that wraps the one which was accepted.
    const connection = this.#open.get(socket._parent ?? socket);
    if (connection) connection.lastUse = ++this.#uses;
    return connection;
  }

  #clear(): void {
    const idle = new Map<string, Socket[]>();
    for (const [socket, { tenant, calls }] of [...this.#open].sort(([, a], [, b]) => b.lastUse - a.lastUse)) {
      if (calls === 0 && !idle.get(tenant)?.push(socket)) idle.set(tenant, [socket]);
    }
    // Each tenant's are in order, the latest first. So the further back one stands, the sooner it goes.
    const ranked = [...idle.values()].flatMap((sockets) => sockets.map((socket, rank) => ({ socket, rank })));
    for (const { socket } of ranked.sort((a, b) => a.rank - b.rank).slice(-Math.ceil(this.limit * CLEARED_SHARE))) {
      this.#open.delete(socket);
      socket.destroy();
    }
  }
}
