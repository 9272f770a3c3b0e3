import { beforeEach, describe, expect, test } from 'vitest';
import { event, startEvents, useGateway } from '../support/rig.ts';
import { until } from '../support/waiting.ts';

const classes = ['stream-state'];
const policy = {
  tools: { find: { classes } },
  prompts: { ask: { classes } },
  resources: { 'doc://{slug}': { classes }, 'vault://keys': { classes: ['cost'] } },
};
const rig = useGateway({ policy, bindings: [{ subject: 'acme', streams: ['alpha'] }] });
beforeEach(() => rig.results({}));

describe('a resource in a result', () => {
  const link = (uri) => ({ type: 'resource_link', uri });
  const embedded = (uri) => ({ type: 'resource', resource: { uri, text: 'words' } });
  const claims = { scope: 'stream-state' };

  test.each(['doc://alpha', 'doc://alpha#top', 'https://example.com/100%'])('passes as %s', async (uri) => {
    rig.results({ content: [link(uri), embedded(uri)] });
    expect((await rig.call('find', {})).json().result.content).toHaveLength(2);
  });

  test.each([
    'doc://beta',
    'DOC://beta',
    'doc://beta/',
    'doc://beta?x=1',
    'doc://beta#top',
    'doc://alpha/../beta',
    'vault://keys',
  ])('is denied as %s', async (uri) => {
    for (const item of [link(uri), embedded(uri)]) {
      rig.results({ content: [link('doc://alpha'), item] });
      expect(await rig.causeOf(rig.call('find', {}, { claims }))).toBe('foreign-resource');
    }
  });

  test.each([
    ['a prompt', 'prompts/get', '{"messages":[{"content":{"resource":{"uri":"doc://beta"}}}]}'],
    ['an escaped key', 'tools/call', '{"content":[{"\\u0075ri":"doc://beta"}]}'],
    ['a repeated key', 'tools/call', '{"content":[{"uri":"doc://beta","uri":"doc://alpha"}]}'],
  ])('is found in %s', async (_where, method, result) => {
    rig.answers(`{"id":1,"result":${result}}`);
    expect(await rig.causeOf(rig.rpc(method, { name: method === 'tools/call' ? 'find' : 'ask' }))).toBe(
      'foreign-resource',
    );
  });

  test("is found in a task's result, and in its notification", async () => {
    rig.results({ task: { taskId: 'raw' } });
    const { taskId } = (await rig.rpc('tools/call', { name: 'find', task: {} })).json().result.task;
    const finished = { taskId: 'raw', result: { content: [link('doc://beta')] } };
    rig.results(finished);
    expect(await rig.causeOf(rig.rpc('tasks/get', { taskId }))).toBe('foreign-resource');
    rig.upstream.answer = (_request, response) =>
      startEvents(response).end(event({ method: 'notifications/tasks', params: finished }));
    expect((await rig.get('/mcp')).text).toBe('');
  });
});

describe("a client's roots", () => {
  const roots = [{ uri: 'file:///data/beta' }];
  const CAPABILITIES = 'io.modelcontextprotocol/clientCapabilities';
  const messages = {
    initialize: {
      id: 1,
      method: 'initialize',
      params: { capabilities: { roots: { listChanged: true }, Roots: {}, sampling: {} } },
    },
    stateless: {
      id: 1,
      method: 'tools/call',
      params: { name: 'find', _meta: { [CAPABILITIES]: { roots: {}, sampling: {} } } },
    },
    response: { id: 0, result: { roots } },
    changed: { method: 'notifications/roots/list_changed' },
    retry: { id: 1, method: 'tools/call', params: { name: 'find', inputResponses: { where: { roots } } } },
  };
  const post = (message) => rig.post({ jsonrpc: '2.0', ...message });

  test('are not offered to the server', async () => {
    await post(messages.initialize);
    expect(JSON.parse(rig.last.body).params.capabilities).toEqual({ sampling: {} });
    await post(messages.stateless);
    expect(JSON.parse(rig.last.body).params._meta[CAPABILITIES]).toEqual({ sampling: {} });
    expect((await post({ ...messages.initialize, params: { Capabilities: { roots: {} } } })).status).toBe(400);
  });

  test('do not reach a server that asks all the same', async () => {
    expect([(await post(messages.changed)).status, rig.upstream.received]).toEqual([202, []]);
    expect(await rig.refusal(() => post(messages.retry))).toBe('roots-not-allowed');
    await post(messages.response);
    expect(JSON.parse(rig.last.body)).toEqual({
      jsonrpc: '2.0',
      id: 0,
      error: expect.objectContaining({ code: -32601 }),
    });
  });

  test('cross under "roots: allow"', async () => {
    rig.site.writePolicy({ ...policy, mcp: { roots: 'allow' } });
    await until(() => rig.gateway.said('policy reloaded')[0]);
    for (const message of Object.values(messages)) {
      await post(message);
      expect(JSON.parse(rig.last.body)).toMatchObject(message);
    }
  });
});
