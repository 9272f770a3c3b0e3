import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { cpSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { denyUnderLoad, get, isReady, readiness, until, without } from '../support/denials.ts';
import { NO_POSTGRES, Postgres, sql } from '../support/postgres.ts';
import { CLIENTS } from '../support/sdk-clients.ts';
import { ROOT, rowfence, Site } from '../support/site.ts';
import { sendJson } from '../support/upstream.ts';

const policy = {
  tools: {
    count: { classes: ['stream-state'], routes: ['GET /fleet'] },
    cost_show: { classes: ['cost'], routes: ['GET /cost'] },
  },
};

/** A stateful MCP server: `count` says how often its session has called it, and with which slice. */
async function startCounter() {
  const sessions = new Map();
  async function openSession() {
    const transport = new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (id) => sessions.set(id, transport),
      onsessionclosed: (id) => sessions.delete(id),
    });
    const mcp = new McpServer({ name: 'counter', version: '1.0.0' });
    let calls = 0;
    mcp.registerTool('count', {}, ({ requestInfo }) => ({
      content: [{ type: 'text', text: `${++calls} for ${requestInfo.headers['x-stream-slice']}` }],
    }));
    await mcp.connect(transport);
    return transport;
  }
  const server = createServer(async (request, response) => {
    if (request.url !== '/mcp') return sendJson(response, []);
    const transport = sessions.get(request.headers['mcp-session-id']) ?? (await openSession());
    await transport.handleRequest(request, response);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = `http://127.0.0.1:${server.address().port}`;
  return { url, sessions, close: () => server.close().closeAllConnections() };
}

// It is set up as docs/deploy.md says, with that page's own SQL, starting from a gateway that used files.
describe.skipIf(NO_POSTGRES)('two replicas on one database', () => {
  const sites = [];
  let cluster, upstream, home, replicas, token, refInFiles;

  const as = (role) => ({ DATABASE_URL: cluster.url('rowfence', `rowfence_${role}`) });
  const run = (role, site, ...args) => rowfence(args, { cwd: site.dir, env: as(role) });
  const settings = (store) => ({ upstream: { url: upstream.url }, store: { url: `\${DATABASE_URL}`, ...store } });
  const onBoth = (work) => Promise.all(replicas.map(work));

  async function ok(role, site, ...args) {
    const { status, stdout, stderr } = await run(role, site, ...args);
    expect(status, stderr).toBe(0);
    return stdout;
  }

  const change = (verb, ...flags) =>
    ok('operator', home, 'identity', verb, '--subject', 'acme', '--actor', 'test', ...flags);

  /** A replica has a folder of its own, with no private signing key. */
  async function startReplica(store = {}, args = []) {
    const site = new Site({ settings: settings(store), policy });
    sites.push(site);
    const filter = (path) => !path.endsWith('.private.jwk');
    cpSync(home.path('.rowfence/keys'), site.path('.rowfence/keys'), { recursive: true, filter });
    return { ...(await site.serve({ env: as('gateway'), args })), site };
  }

  /** A session whose POSTs go to each replica in turn. `count` gives the tool's text, or the cause of a denial. */
  async function openSession(kind) {
    const { client, Transport, call } = CLIENTS[kind]();
    const served = [];
    const transport = new Transport(new URL('/mcp', replicas[0].url), {
      requestInit: { headers: { authorization: `Bearer ${token}` } },
      fetch(_url, init) {
        const replica = replicas[served.length % 2];
        if (init.method === 'POST') served.push(replica);
        return fetch(`${replica.url}/mcp`, init);
      },
    });
    onTestFinished(() => client.close());
    await client.connect(transport);
    const count = () =>
      call('count').then(
        ({ content }) => content[0].text,
        async (error) => (await served.at(-1).logged(error.data.error.ref)).cause,
      );
    return { transport, served, countOnBoth: async () => [await count(), await count()] };
  }

  /** Runs `work` while the database is stopped, and waits until the replicas are ready again. */
  async function whileAway(mode, work) {
    await cluster.stop(mode);
    await work().finally(() => cluster.start());
    await onBoth((replica) => until(() => isReady(replica)));
  }

  beforeAll(async () => {
    [cluster, upstream] = await Promise.all([Postgres.create(), startCounter()]);
    home = await Site.create({ settings: { upstream: { url: upstream.url } }, policy });
    sites.push(home);
    [token] = await Promise.all([home.mint('acme', 'stream-state'), home.enroll('acme', 'alpha')]);
    const old = await home.serve();
    refInFiles = (await get(old, '/cost', token)).ref;
    await old.stop();

    const page = readFileSync(join(ROOT, 'docs/deploy.md'), 'utf8');
    const [roles, grants] = [...page.matchAll(/```sql\n(.*?)```/gs)].map(([, block]) => block);
    for (const statement of roles.trim().split('\n')) await sql(cluster.url(), statement);
    home.writeSettings(settings());
    await ok('owner', home, 'init');
    await sql(as('owner').DATABASE_URL, grants);
    await ok('owner', home, 'store', 'import');
    replicas = await Promise.all([startReplica(), startReplica()]);
  }, 120_000);

  afterAll(async () => {
    await Promise.all(sites.map((site) => site.close()));
    upstream?.close();
    await cluster?.close();
  });

  test.each(['1.x', '2.x legacy'])('serve one session of the %s client alternately', async (kind) => {
    const { transport, served, countOnBoth } = await openSession(kind);
    expect(await countOnBoth()).toEqual(['1 for ["alpha"]', '2 for ["alpha"]']);
    expect(await countOnBoth()).toEqual(['3 for ["alpha"]', '4 for ["alpha"]']);
    expect(new Set(served.slice(-2)).size).toBe(2);
    const open = upstream.sessions.size;
    await transport.terminateSession();
    expect(upstream.sessions.size).toBe(open - 1);
  });

  test('both honour a revocation, and then a new binding, on their next call', async () => {
    const { countOnBoth } = await openSession('1.x');
    await countOnBoth();
    await change('revoke');
    expect(await countOnBoth()).toEqual(['unbound', 'unbound']);
    await change('enroll', '--stream', 'beta');
    expect(await countOnBoth()).toEqual(['3 for ["beta"]', '4 for ["beta"]']);
  });

  test("why, run beside one, finds the other's ref and one from before the import", async () => {
    const refs = await onBoth(async (replica) => (await get(replica, '/cost', token)).ref);
    for (const [{ site }, ref] of [
      [replicas[0], refs[1]],
      [replicas[1], refs[0]],
      [replicas[1], refInFiles],
    ]) {
      expect(JSON.parse(await ok('operator', site, 'why', ref, '--json'))).toMatchObject({ ref, tool: 'cost_show' });
    }
  });

  test.each([
    ['restarts', 'fast'],
    ['crashes', 'immediate'],
  ])('both come back after the database %s, with the session and every ref, stored once', async (_, mode) => {
    const { countOnBoth } = await openSession('1.x');
    const loads = replicas.map((replica) => denyUnderLoad(replica, token));
    const more = () => Promise.all(loads.map((load) => load.more(50)));
    onTestFinished(() => Promise.all(loads.map((load) => load.stop())));
    await more();
    await change('enroll', '--stream', mode);

    await whileAway(mode, async () => {
      expect(await countOnBoth()).toEqual(['store-unusable', 'store-unusable']);
      await more();
      for (const replica of replicas) expect(await readiness(replica)).toMatch(/^503 store: .*\nledger: /);
    });
    await more();
    await Promise.all(loads.map((load) => load.stop()));
    expect(await countOnBoth()).toEqual([`1 for ["${mode}"]`, `2 for ["${mode}"]`]);

    await onBoth((replica) => until(async () => (await replica.metric('rowfence_ledger_rows_waiting')) === 0));
    const rows = JSON.parse(await ok('operator', home, 'ledger', 'list', '--json', '--limit', '100000'));
    const stored = rows.flatMap(({ ref }) => ref ?? []);
    expect(
      without(
        loads.flatMap(({ refs }) => refs),
        stored,
      ),
    ).toEqual([]);
    expect(new Set(stored).size).toBe(stored.length);
    const { ref, at } = replicas[0].said('ledger row not stored').at(-1).row;
    expect(JSON.parse(await ok('operator', home, 'why', ref, '--json'))).toMatchObject({ ref, at });
    await ok('operator', home, 'ledger', 'verify');
  });

  test('max_stale_ms delays no revocation, and rides out an outage for that long and no longer', async () => {
    const [brief, patient] = await Promise.all([
      startReplica({ max_stale_ms: 300 }),
      startReplica({ max_stale_ms: 600_000 }, ['--workers', '2']),
    ]);
    const statuses = () => Promise.all([brief, patient].map(async (each) => (await get(each, '/fleet', token)).status));
    expect(await statuses()).toEqual([200, 200]);
    await change('revoke');
    expect(await statuses()).toEqual([403, 403]);
    await change('enroll', '--stream', 'alpha');
    expect(await statuses()).toEqual([200, 200]);
    await whileAway('immediate', async () => {
      await sleep(300);
      expect(await statuses()).toEqual([403, 200]);
      await expect
        .poll(() => readiness(patient), { timeout: 10_000 })
        .toMatch(/^200 ready, but degraded\nstore: .*max_stale_ms.*\nledger: /);
      expect(await statuses()).toEqual([403, 200]);
      expect(await readiness(brief)).toMatch(/^503 store: /);
      expect(Object.fromEntries(await patient.metrics())).toMatchObject({
        rowfence_ready: 1,
        'rowfence_degraded{part="store"}': 1,
        'rowfence_degraded{part="ledger"}': 1,
        'rowfence_degraded{part="keys"}': 0,
      });
    });
    await until(() => isReady(patient));
    await expect.poll(statuses, { timeout: 10_000 }).toEqual([200, 200]);
  });

  test('"keep" degrades a gateway, and fails check, until its role has the grant on the page', async () => {
    const { site } = replicas[0];
    site.writeSettings({ ...settings(), ledger: { keep: '90d' } });
    onTestFinished(() => site.writeSettings(settings()));
    const refusal = /retention: "ledger.keep" cannot be applied: .*permission denied/;
    expect(await run('gateway', site, 'check')).toMatchObject({ status: 2, stderr: expect.stringMatching(refusal) });
    expect(await (await site.serve({ env: as('gateway') })).ready()).toEqual([200, expect.stringMatching(refusal)]);

    const [, grant] = /```sql\n(.*?)```/s.exec(readFileSync(join(ROOT, 'docs/operations.md'), 'utf8'));
    const owner = as('owner').DATABASE_URL;
    await sql(owner, grant);
    onTestFinished(() => sql(owner, grant.replace('GRANT', 'REVOKE').replace(' TO ', ' FROM ')));
    await sql(owner, "INSERT INTO rowfence.ledger (segment, seq, at, kind, line) VALUES ('old', 1, 'epoch', '', '')");
    await ok('gateway', site, 'check');
    const pruning = await site.serve({ env: as('gateway') });
    await until(() => pruning.said('ledger pruned').length > 0);
    await ok('operator', home, 'ledger', 'verify');
    expect((await run('gateway', home, 'why', refInFiles)).stderr).toContain('permission denied');
  });

  test('the roles can do what the page says, and no more', async () => {
    await ok('gateway', replicas[0].site, 'check');
    expect(await run('gateway', home, 'why', refInFiles)).toMatchObject({
      status: 2,
      stderr: expect.stringContaining('permission denied'),
    });
    for (const [role, statement] of [
      ['gateway', "INSERT INTO rowfence.bindings VALUES (99, '')"],
      ['gateway', 'DELETE FROM rowfence.ledger'],
      ['gateway', "UPDATE rowfence.ledger SET line = ''"],
      ['operator', 'DELETE FROM rowfence.ledger'],
      ['operator', 'DELETE FROM rowfence.bindings'],
    ]) {
      await expect(sql(as(role).DATABASE_URL, statement)).rejects.toThrow('permission denied');
    }
  });
});
