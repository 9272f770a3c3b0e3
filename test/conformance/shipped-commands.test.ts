import { mkdirSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { shippedPolicy } from '../support/real-server.ts';
import { CLIENTS, connectClient } from '../support/sdk-clients.ts';
import { ROOT, Site } from '../support/site.ts';

const PATH = `${join(ROOT, 'node_modules/.bin')}:${process.env.PATH}`;

/** Serves a shipped policy under its shipped settings. The site's own folder stands in for /data. */
async function serveShipped(name, scope) {
  const site = new Site();
  onTestFinished(() => site.close());
  const placed = (text) => text.replaceAll('/data', site.path('data'));
  const settings = readFileSync(join(ROOT, `deploy/servers/${name}.yaml`), 'utf8');
  site.write('rowfence.yaml', `${placed(settings)}listen: 127.0.0.1:0\n`);
  site.writePolicy(placed(shippedPolicy(name)));
  mkdirSync(site.path('data'));
  await site.ok('init');
  const streams = { acme: 'alpha=write', beta: 'beta=write', reader: 'alpha=read' };
  await site.apply(...Object.entries(streams).map(([subject, stream]) => ({ subject, streams: [stream] })));
  const { url } = await site.serve({ env: { PATH } });
  /** Gives a function that calls a tool, and gives its result or its error as text. */
  async function connect(kind, subject) {
    const { call } = await connectClient(kind, url, await site.mint(subject, scope));
    return (tool, args) => call(tool, args).then(JSON.stringify, ({ data }) => JSON.stringify(data));
  }
  return { site, connect };
}

describe.each(Object.keys(CLIENTS))('with the %s client', (kind) => {
  test('the memory server keeps a file for each tenant', async () => {
    const { site, connect } = await serveShipped('memory', 'memory');
    const [acme, beta, reader] = await Promise.all(['acme', 'beta', 'reader'].map((each) => connect(kind, each)));
    const note = (text) => ({ entities: [{ name: 'plan', entityType: 'note', observations: [text] }] });
    await acme('create_entities', note('{"stream": "own words"}'));
    await beta('create_entities', note('secret merger'));

    expect(await beta('search_nodes', { query: 'merger' })).toContain('secret merger');
    expect(await acme('search_nodes', { query: 'merger' })).not.toContain('secret');
    expect(await reader('open_nodes', { names: ['plan'] })).toMatch(/^(?!.*secret).*own words/);
    expect(await reader('delete_entities', { entityNames: ['plan'] })).toContain('access-denied');
    await acme('delete_entities', { entityNames: ['plan'] });
    const files = readdirSync(site.path('data')).map((name) => [name, readFileSync(site.path('data', name), 'utf8')]);
    expect(Object.fromEntries(files)).toEqual({ 'alpha.jsonl': '', 'beta.jsonl': expect.stringContaining('merger') });
  });

  test('the filesystem server keeps to a folder for each tenant, links included', async () => {
    const { site, connect } = await serveShipped('filesystem', 'files');
    site.write('data/alpha/a.txt', 'own words');
    site.write('data/beta/b.txt', 'secret merger');
    symlinkSync(site.path('data/beta'), site.path('data/alpha/link'));
    const [acme, beta] = await Promise.all(['acme', 'beta'].map((each) => connect(kind, each)));
    const at = (name) => ({ path: site.path('data', name) });

    expect(await acme('read_text_file', at('alpha/a.txt'))).toContain('own words');
    expect(await beta('read_text_file', at('beta/b.txt'))).toContain('secret merger');
    expect(await acme('read_text_file', at('beta/b.txt'))).toContain('access-denied');
    expect(await acme('read_text_file', at('alpha/link/b.txt'))).toContain('Access denied');
    for (const name of ['alpha/new.txt', 'beta/new.txt', 'alpha/link/new.txt']) {
      await acme('write_file', { ...at(name), content: 'new' });
    }
    expect(readdirSync(site.path('data/alpha')).sort()).toEqual(['a.txt', 'link', 'new.txt']);
    expect(readdirSync(site.path('data/beta'))).toEqual(['b.txt']);
  });
});

test.each([[{ url: 'http://127.0.0.1:1' }], [{ command: [process.execPath] }]])(
  'an isolated policy does not load in front of %j',
  async (upstream) => {
    const site = await Site.create({ settings: { upstream }, policy: shippedPolicy('memory') });
    onTestFinished(() => site.close());
    expect(await site.run('serve')).toMatchObject({ status: 2, stderr: expect.stringContaining('"isolated: true"') });
    site.write('shared.yaml', shippedPolicy('memory').replace('isolated: true', ''));
    expect((await site.run('policy', 'diff', 'policy.yaml', 'shared.yaml', '--fail-on-widen')).status).toBe(1);
    expect(await site.ok('policy', 'check', 'shared.yaml')).toContain('nothing checks whose rows');
  },
);
