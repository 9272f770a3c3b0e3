import { EventEmitter, once } from 'node:events';
import { ResultSchema } from '@modelcontextprotocol/sdk/types.js';
import { inputRequired } from '@modelcontextprotocol/server';
import { describe, expect, test, vi } from 'vitest';
import { expectNoLeak, FOREIGN, OPEN, rows, useSdk } from '../support/sdk-rig.ts';

const rig = useSdk({ tools: { work: OPEN }, mcp: { roots: 'allow' } });

const SESSIONS_1 = '1.x with sessions and event streams';
const SESSIONS_2 = '2.x with sessions and event streams';
const BOTH_ERAS = '2.x of both eras with event streams';

/** Puts a server with one tool behind the gateway. */
function serveWork(server, work) {
  const define = (mcp, sdk) => mcp.registerTool('work', {}, (context) => work(sdk.call(context), context));
  rig.deploy(server, define, { capabilities: { logging: {} } });
}

const log = (data) => ({ method: 'notifications/message', params: { level: 'info', data } });

const QUESTIONS = {
  sampling: {
    method: 'sampling/createMessage',
    params: { messages: [{ role: 'user', content: { type: 'text', text: 'Hello?' } }], maxTokens: 10 },
  },
  elicitation: {
    method: 'elicitation/create',
    params: { message: 'Go on?', requestedSchema: { type: 'object', properties: { sure: { type: 'boolean' } } } },
  },
  roots: { method: 'roots/list' },
};
const ANSWERS = {
  sampling: { role: 'assistant', model: 'test', content: { type: 'text', text: 'Hello.' } },
  elicitation: { action: 'accept', content: { sure: true } },
  roots: { roots: [{ uri: 'file:///project' }] },
};

describe.each([
  ['1.x', SESSIONS_1],
  ['2.x legacy', SESSIONS_1],
  ['1.x', SESSIONS_2],
  ['2.x auto', BOTH_ERAS],
])('a call from the %s client to a server on %s', (kind, server) => {
  test('reports progress while it is still running', async () => {
    const seen = new EventEmitter();
    serveWork(server, async ({ notify, progressToken }) => {
      for (const progress of [1, 2]) {
        const delivered = once(seen, `progress ${progress}`);
        await notify({ method: 'notifications/progress', params: { progressToken, progress, total: 2 } });
        await delivered;
      }
      return rows('alpha');
    });
    const acme = await rig.connect(kind);
    const onprogress = ({ progress }) => seen.emit(`progress ${progress}`);
    expect(await acme.call('work', {}, { onprogress, timeout: 10_000 })).toMatchObject(rows('alpha'));
  });

  test('delivers its log messages, and is denied at the first that names a foreign stream', async () => {
    serveWork(server, async ({ notify }) => {
      await notify(log({ stream: 'alpha' }));
      await notify(log({ stream: FOREIGN }));
      return rows('alpha');
    });
    const acme = await rig.connect(kind);
    expect(await rig.causeOf(acme.call('work'))).toBe('boundary-violation');
    expect(acme.notifications).toMatchObject([log({ stream: 'alpha' })]);
    expectNoLeak(acme);
  });

  test('is cancelled on the server when the client cancels it', async () => {
    let serverSignal;
    const cancel = new AbortController();
    serveWork(server, async ({ signal }) => {
      serverSignal = signal;
      cancel.abort('no longer needed');
      await once(signal, 'abort');
      return rows();
    });
    const acme = await rig.connect(kind);
    await expect(acme.call('work', {}, { signal: cancel.signal })).rejects.toThrow('no longer needed');
    await vi.waitFor(() => expect(serverSignal.aborted).toBe(true), 10_000);
    expect((await acme.client.listTools()).tools).toHaveLength(1);
  });

  test.each(Object.keys(QUESTIONS))('can ask the client for %s', async (topic) => {
    let answered;
    serveWork(server, async (_call, context) => {
      // 2.x asks by returning; before 2026-07-28 its SDK turns that into a request of the server's own.
      answered = context.mcpReq
        ? context.mcpReq.inputResponses?.question
        : await context.sendRequest(QUESTIONS[topic], ResultSchema);
      return answered ? rows('alpha') : inputRequired({ inputRequests: { question: QUESTIONS[topic] } });
    });
    const acme = await rig.connect(kind);
    acme.answer(QUESTIONS[topic].method, () => ANSWERS[topic]);
    expect(await acme.call('work')).toMatchObject(rows('alpha'));
    expect(answered).toEqual(ANSWERS[topic]);
  });

  test("cannot put a foreign row before the client's model", async () => {
    const messages = [{ role: 'user', content: rows(FOREIGN).content[0] }];
    const question = { method: 'sampling/createMessage', params: { messages, maxTokens: 10 } };
    serveWork(server, (_call, context) =>
      context.mcpReq ? inputRequired({ inputRequests: { question } }) : context.sendRequest(question, ResultSchema),
    );
    const acme = await rig.connect(kind);
    acme.answer(question.method, () => ANSWERS.sampling);
    expect(await rig.causeOf(acme.call('work'))).toBe('boundary-violation');
    expectNoLeak(acme);
  });
});

test.each(['1.x', '2.x legacy'])(
  "the %s client's ping, log level and change of roots reach the server",
  async (kind) => {
    serveWork(SESSIONS_1, () => rows());
    const { client } = await rig.connect(kind);
    expect(await client.ping()).toEqual({});
    await client.setLoggingLevel('warning');
    await client.sendRootsListChanged();
    expect(rig.forwarded('logging/setLevel')).toMatchObject([{ params: { level: 'warning' } }]);
    expect(rig.forwarded('notifications/roots/list_changed')).toHaveLength(1);
  },
);

describe.each([BOTH_ERAS, '2.x of both eras with JSON'])('the request state of a server on %s', (server) => {
  const STATE = 'state of the first round';

  async function finishTwoRounds() {
    serveWork(server, (_call, { mcpReq }) =>
      mcpReq.requestState() === STATE
        ? rows('alpha')
        : inputRequired({ inputRequests: { question: QUESTIONS.elicitation }, requestState: STATE }),
    );
    const acme = await rig.connect('2.x auto');
    acme.answer('elicitation/create', () => ANSWERS.elicitation);
    expect(await acme.call('work')).toMatchObject(rows('alpha'));
    return { acme, sealed: JSON.parse(acme.wire.at(-1).body).params.requestState };
  }

  test('comes back to it unchanged, though the client held a seal', async () => {
    const { sealed } = await finishTwoRounds();
    expect(sealed).not.toBe(STATE);
    expect(rig.forwarded('tools/call').map(({ params }) => params.requestState)).toEqual([undefined, STATE]);
  });

  test('is useless to another caller, and without its seal', async () => {
    const { acme, sealed } = await finishTwoRounds();
    const other = await rig.connect('2.x auto', { as: 'other' });
    expect(await rig.causeOf(other.client.callTool({ name: 'work', requestState: sealed }))).toBe('bad-seal');
    expect(await rig.causeOf(acme.client.callTool({ name: 'work', requestState: STATE }))).toBe('bad-seal');
    expect(rig.forwarded('tools/call')).toHaveLength(2);
  });
});
