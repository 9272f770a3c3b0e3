import { beforeEach, describe, expect, test } from 'vitest';
import { event, startEvents, useGateway } from '../support/rig.ts';
import { until } from '../support/waiting.ts';

const classes = ['stream-state'];
const policy = {
  tools: { find: { classes } },
  prompts: { ask: { classes } },
  resources: {
    'doc://{slug}': { classes },
    'vault://keys': { classes: ['cost'] },
    'row://{id}': { classes, each: { row: '', at: '/org' } },
    'own://{slug}/{id}': { classes, each: { row: '', at: '/org' } },
    'rows://all': { classes, accepts: [], each: { row: '/*', at: '/org', else: 'drop' } },
    'note://{id}': { classes, watch: ['team'] },
  },
};
const rig = useGateway({
  policy,
  bindings: [
    { subject: 'acme', streams: ['alpha'] },
    { subject: 'root', streams: ['*'] },
  ],
});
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
    ...['u\\u0072i', 'ur\\u0069'].map((key) => [key, 'tools/call', `{"content":[{"${key}":"doc://beta"}]}`]),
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

describe("a resource's own rule holds for its text", () => {
  const embedding = (resource) => ({ content: [{ type: 'resource', resource }] });

  test.each([
    { uri: 'row://1', text: '{"org":"alpha"}' },
    { uri: 'rows://all', text: '[{"org":"alpha"}]' },
    { uri: 'note://1', text: '{"team":"alpha"}' },
    { uri: 'note://1', blob: 'AA==' },
  ])('%j passes', async (resource) => {
    rig.results(embedding(resource));
    expect((await rig.call('find', {})).json().result).toEqual(embedding(resource));
  });

  test.each([
    { uri: 'row://2', text: '{"org":"beta"}' },
    { uri: 'row://2', blob: 'AA==' },
    { uri: 'rows://all', text: '[{"org":"alpha"},{"org":"beta"}]' },
    { uri: 'note://2', text: '{"team":"beta"}' },
  ])('%j is denied, wherever it is embedded', async (resource) => {
    for (const [method, params, result] of [
      ['tools/call', { name: 'find' }, embedding(resource)],
      ['prompts/get', { name: 'ask' }, { messages: [{ content: { type: 'resource', resource } }] }],
      ['resources/read', { uri: 'doc://alpha' }, { contents: [resource] }],
    ]) {
      rig.results(result);
      expect(await rig.causeOf(rig.rpc(method, params))).toBe('foreign-resource');
    }
  });

  test("in a task's notification too", async () => {
    rig.results({ task: { taskId: 'raw' } });
    await rig.rpc('tools/call', { name: 'find', task: {} });
    const params = { taskId: 'raw', result: embedding({ uri: 'row://2', text: '{"org":"beta"}' }) };
    rig.upstream.answer = (_request, response) =>
      startEvents(response).end(event({ method: 'notifications/tasks', params }));
    expect((await rig.get('/mcp')).text).not.toContain('beta');
  });

  test('so a resource that only its text shows to be own is neither listed nor announced', async () => {
    const uris = ['row://2', 'own://alpha/1', 'rows://all', 'note://1'];
    const listed = async (as) =>
      (await rig.rpc('resources/list', {}, { as })).json().result.resources.map(({ uri }) => uri);
    rig.results({ resources: uris.map((uri) => ({ uri, name: 'Merger' })) });
    expect([await listed('acme'), await listed('root')]).toEqual([uris.slice(1), uris]);
    const updates = uris.map((uri) => event({ method: 'notifications/resources/updated', params: { uri } }));
    rig.upstream.answer = (_request, response) => startEvents(response).end(updates.join(''));
    expect((await rig.get('/mcp')).events.map(({ data }) => JSON.parse(data).params.uri)).toEqual(uris.slice(1));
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
