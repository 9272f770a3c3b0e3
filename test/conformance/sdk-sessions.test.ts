import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test, vi } from 'vitest';
import { expectNoLeak, FOREIGN, OPEN, rows, SCOPE, useSdk } from '../support/sdk-rig.ts';

const rig = useSdk({ tools: { work: { ...OPEN, watch: ['project'] } } });

const resumptions = ({ wire }) => wire.filter(({ headers }) => headers.has('last-event-id'));

/** Asks for what followed an event, as a client that does not play by the rules could. */
function replay(as, sessionId, eventId) {
  return rig.get('/mcp', {
    as,
    claims: SCOPE,
    headers: {
      accept: 'text/event-stream',
      'mcp-protocol-version': '2025-11-25',
      'mcp-session-id': sessionId,
      'last-event-id': eventId,
    },
    signal: AbortSignal.timeout(10_000),
  });
}

describe.each([
  ['1.x', '1.x with sessions and event streams'],
  ['2.x legacy', '1.x with sessions and event streams'],
  ['1.x', '2.x with sessions and event streams'],
  ['2.x auto', '2.x with sessions and event streams'],
])('a session of the %s client with a server on %s', (kind, server) => {
  const serveWork = (work = () => rows('alpha')) =>
    rig.deploy(server, (mcp, sdk) => mcp.registerTool('work', {}, (context) => work(sdk.call(context))), {
      capabilities: { logging: {} },
    });

  /** A tool that hangs up before it answers, so that its result can only be fetched by resuming. */
  const servePolled = (result) =>
    serveWork(async ({ closeStream }) => {
      closeStream();
      await sleep(10);
      return result;
    });

  test('is ended on the server by DELETE', async () => {
    const { sessions } = serveWork();
    const { transport } = await rig.connect(kind);
    expect(sessions.size).toBe(1);
    expect(sessions.has(transport.sessionId)).toBe(false);
    await transport.terminateSession();
    expect(sessions.size).toBe(0);
  });

  test('that the server has forgotten answers 404, so the client can start anew', async () => {
    const { sessions } = serveWork();
    const acme = await rig.connect(kind);
    sessions.clear();
    await expect(acme.call('work')).rejects.toThrow('Session not found');
    expect(acme.wire.findLast(({ method }) => method === 'POST').status).toBe(404);
  });

  test('hears the server on its GET stream, but never of a foreign stream', async () => {
    const { sessions } = serveWork();
    const acme = await rig.connect(kind);
    await vi.waitUntil(() => rig.upstream.received.some(({ method }) => method === 'GET'), 10_000);
    await acme.client.ping();
    const [{ server: mcp }] = sessions.values();

    await mcp.sendLoggingMessage({ level: 'info', data: { stream: 'alpha' } });
    await vi.waitFor(
      () => expect(acme.notifications).toMatchObject([{ params: { data: { stream: 'alpha' } } }]),
      10_000,
    );
    expect(await mcp.server.ping()).toEqual({});

    const logged = rig.gateway.log.length;
    await mcp.sendLoggingMessage({ level: 'info', data: { project: FOREIGN } });
    await vi.waitUntil(() => rig.gateway.log.slice(logged).some(({ cause }) => cause === 'boundary-violation'), 10_000);
    expect(await acme.call('work')).toMatchObject(rows('alpha'));
    expectNoLeak(acme);
  });

  test('resumes a call whose stream the server closed', async () => {
    servePolled(rows('alpha'));
    const acme = await rig.connect(kind);
    expect(await acme.call('work', {}, { timeout: 10_000 })).toMatchObject(rows('alpha'));
    expect(resumptions(acme)).toHaveLength(1);
  });

  test("checks a resumed result with its tool's own watched keys", async () => {
    servePolled({ content: [], structuredContent: { project: FOREIGN } });
    const acme = await rig.connect(kind);
    expect(await rig.causeOf(acme.call('work', {}, { timeout: 10_000 }))).toBe('boundary-violation');
    expect(resumptions(acme)).not.toHaveLength(0);
    expectNoLeak(acme);
  });

  test('cannot fetch a suppressed result again, by itself or by hand', async () => {
    serveWork(async ({ notify }) => {
      await notify({ method: 'notifications/message', params: { level: 'info', data: 'started' } });
      return rows(FOREIGN);
    });
    const acme = await rig.connect(kind);
    const eventIds = [];
    const call = acme.call('work', {}, { onresumptiontoken: (id) => eventIds.push(id) });
    expect(await rig.causeOf(call)).toBe('boundary-violation');

    expect(eventIds).not.toHaveLength(0);
    for (const eventId of eventIds) {
      const { text } = await replay('acme', acme.transport.sessionId, eventId);
      expect(text).toContain('access-denied');
      expect(text).not.toContain(FOREIGN);
    }
    expectNoLeak(acme);

    // A client may try by itself, but must not be left asking for ever.
    await sleep(300);
    const attempts = resumptions(acme).length;
    await sleep(200);
    expect(resumptions(acme)).toHaveLength(attempts);
  });

  test('is useless to another caller, and so are its event ids', async () => {
    serveWork();
    const [acme, other] = await Promise.all([rig.connect(kind), rig.connect(kind, { as: 'other' })]);
    const eventIds = [];
    await acme.call('work', {}, { onresumptiontoken: (id) => eventIds.push(id) });

    expect((await replay('other', acme.transport.sessionId, eventIds[0])).status).toBe(404);
    expect((await replay('other', other.transport.sessionId, eventIds[0])).status).toBe(403);
    expect(rig.upstream.received.filter(({ headers }) => headers['last-event-id'])).toEqual([]);
  });
});
