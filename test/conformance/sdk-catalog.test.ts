import { describe, expect, test, vi } from 'vitest';
import { z } from 'zod';
import { expectNoLeak, FOREIGN, OPEN, rows, useSdk } from '../support/sdk-rig.ts';

const COSTLY = { classes: ['cost'] };
const TEMPLATE = 'fleet://streams/{+slug}';

const rig = useSdk({
  tools: { first: OPEN, costs: COSTLY, last: OPEN },
  prompts: { summarize: OPEN, leaking: OPEN, budget: COSTLY },
  resources: { [TEMPLATE]: OPEN, 'fleet://leaking': OPEN, 'fleet://costs/{slug}': COSTLY },
});

const STREAMS = ['alpha', FOREIGN];
const uriOf = (slug) => `fleet://streams/${slug}`;
const prompt = (...streams) => ({ messages: [{ role: 'user', content: rows(...streams).content[0] }] });
const resource = (uri, stream) => ({ contents: [{ uri: String(uri), text: JSON.stringify({ stream }) }] });
const names = (entries) => entries.map(({ name }) => name);

/** A server that narrows nothing: its lists and completions name every tenant's streams. */
function serveCatalog(server) {
  function define(mcp, sdk) {
    const argsSchema = { slug: sdk.completable(z.string(), () => STREAMS) };
    mcp.registerPrompt('summarize', { argsSchema }, ({ slug }) => prompt(slug));
    mcp.registerPrompt('leaking', {}, () => prompt(FOREIGN));
    mcp.registerPrompt('budget', { argsSchema }, () => prompt());
    mcp.registerPrompt('undeclared', {}, () => prompt());

    const streams = new sdk.ResourceTemplate(TEMPLATE, {
      list: () => ({ resources: STREAMS.map((slug) => ({ uri: uriOf(slug), name: slug })) }),
      complete: { slug: () => STREAMS },
    });
    const costs = new sdk.ResourceTemplate('fleet://costs/{slug}', { list: undefined });
    mcp.registerResource('streams', streams, {}, (uri, { slug }) => resource(uri, slug));
    mcp.registerResource('costs', costs, {}, (uri, { slug }) => resource(uri, slug));
    mcp.registerResource('leaking', 'fleet://leaking', {}, (uri) => resource(uri, FOREIGN));
    mcp.registerResource('undeclared', 'fleet://undeclared', {}, (uri) => resource(uri, null));
    sdk.handle(mcp, 'resources/subscribe', () => ({}));
    sdk.handle(mcp, 'resources/unsubscribe', () => ({}));
  }
  return rig.deploy(server, define, { capabilities: { resources: { subscribe: true } } });
}

describe.each([
  ['1.x', '1.x with sessions and event streams'],
  ['2.x legacy', '1.x stateless with JSON'],
  ['1.x', '2.x of both eras with event streams'],
  ['2.x auto', '2.x of both eras with JSON'],
])('the %s client with a server on %s', (kind, server) => {
  test('lists and gets only the prompts that it may use', async () => {
    serveCatalog(server);
    const acme = await rig.connect(kind);
    const get = (name, slug) => acme.client.getPrompt({ name, arguments: { slug } });
    expect(names((await acme.client.listPrompts()).prompts)).toEqual(['summarize', 'leaking']);
    expect(await get('summarize', 'alpha')).toMatchObject(prompt('alpha'));
    expect(await rig.causeOf(get('summarize', FOREIGN))).toBe('argument-outside-slice');
    expect(await rig.causeOf(get('leaking'))).toBe('boundary-violation');
    expect(await rig.causeOf(get('budget', 'alpha'))).toBe('missing-class');
    expect(await rig.causeOf(get('undeclared'))).toBe('undeclared');
    expectNoLeak(acme);
  });

  test('lists and reads only the resources that it may use', async () => {
    serveCatalog(server);
    const acme = await rig.connect(kind);
    const read = (uri) => acme.client.readResource({ uri });
    expect(names((await acme.client.listResources()).resources)).toEqual(['leaking', 'alpha']);
    expect(names((await acme.client.listResourceTemplates()).resourceTemplates)).toEqual(['streams']);
    expect(await read(uriOf('alpha'))).toMatchObject(resource(uriOf('alpha'), 'alpha'));
    expect(await rig.causeOf(read(uriOf(FOREIGN)))).toBe('argument-outside-slice');
    expect(await rig.causeOf(read('fleet://leaking'))).toBe('boundary-violation');
    expect(await rig.causeOf(read('fleet://costs/alpha'))).toBe('missing-class');
    expect(await rig.causeOf(read('fleet://undeclared'))).toBe('undeclared');
    expectNoLeak(acme);
  });

  test('is offered only its own streams as completions, with no count of the others', async () => {
    serveCatalog(server);
    const { client } = await rig.connect(kind);
    const complete = (ref) => client.complete({ ref, argument: { name: 'slug', value: '' } });
    for (const ref of [
      { type: 'ref/prompt', name: 'summarize' },
      { type: 'ref/resource', uri: TEMPLATE },
    ]) {
      const { completion } = await complete(ref);
      expect(completion.values).toEqual(['alpha']);
      expect(completion.total).not.toBe(STREAMS.length);
    }
    expect(await rig.causeOf(complete({ type: 'ref/prompt', name: 'budget' }))).toBe('missing-class');
  });

  test('pages through a list whose middle page is wholly filtered away', async () => {
    const pages = [['first', 'undeclared'], ['costs'], ['last']];
    const listPage = ({ params }) => {
      const page = Number(params?.cursor ?? 0);
      const tools = pages[page].map((name) => ({ name, inputSchema: { type: 'object' } }));
      return { tools, ...(page + 1 < pages.length && { nextCursor: String(page + 1) }) };
    };
    rig.deploy(server, (mcp, sdk) => sdk.handle(mcp, 'tools/list', listPage), { capabilities: { tools: {} } });
    const { client } = await rig.connect(kind);

    // 2.x follows the cursors by itself, and 1.x leaves that to its caller.
    let page = await client.listTools();
    const listed = names(page.tools);
    while (page.nextCursor) {
      page = await client.listTools({ cursor: page.nextCursor });
      listed.push(...names(page.tools));
    }
    expect(listed).toEqual(['first', 'last']);
    expect(rig.forwarded('tools/list')).toHaveLength(3);
  });
});

const updates = ({ notifications }) =>
  notifications.filter(({ method }) => method === 'notifications/resources/updated').map(({ params }) => params.uri);

test.each([
  ['1.x', '1.x with sessions and JSON'],
  ['2.x legacy', '2.x with sessions and event streams'],
])('the %s client subscribes to, and hears of, only its own resources on %s', async (kind, server) => {
  const { announce } = serveCatalog(server);
  const acme = await rig.connect(kind);
  await vi.waitUntil(() => rig.upstream.received.some(({ method }) => method === 'GET'), 10_000);
  await acme.client.subscribeResource({ uri: uriOf('alpha') });
  expect(await rig.causeOf(acme.client.subscribeResource({ uri: uriOf(FOREIGN) }))).toBe('argument-outside-slice');

  for (const uri of [uriOf(FOREIGN), 'fleet://costs/alpha', uriOf('alpha')]) await announce(uri);
  await vi.waitFor(() => expect(updates(acme)).toEqual([uriOf('alpha')]), 10_000);
  expect(await acme.client.unsubscribeResource({ uri: uriOf('alpha') })).toEqual({});
  expectNoLeak(acme);
});

describe('subscriptions/listen', () => {
  test('delivers changes until the client closes it, which ends it on the server', async () => {
    const { announce, bus } = serveCatalog('2.x of both eras with event streams');
    const acme = await rig.connect('2.x auto');
    const filter = { promptsListChanged: true, resourceSubscriptions: [uriOf('alpha')] };
    const subscription = await acme.client.listen(filter);
    expect(subscription.honoredFilter).toEqual(filter);

    bus.publish({ kind: 'prompts_list_changed' });
    announce(uriOf('alpha'));
    await vi.waitFor(() => expect(updates(acme)).toEqual([uriOf('alpha')]), 10_000);
    expect(acme.notifications[0].method).toBe('notifications/prompts/list_changed');

    await subscription.close();
    await vi.waitFor(() => expect(bus.listenerCount).toBe(0), 10_000);
  });

  test('is denied when it names a resource that the caller may not read', async () => {
    serveCatalog('2.x of both eras with event streams');
    const { client } = await rig.connect('2.x auto');
    const listening = client.listen({ resourceSubscriptions: STREAMS.map(uriOf) });
    expect(await rig.causeOf(listening)).toBe('argument-outside-slice');
    expect(rig.forwarded('subscriptions/listen')).toEqual([]);
  });
});
