import { mkdirSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { FilesystemServer } from '../support/filesystem-server.ts';
import { refOf } from '../support/messages.ts';
import { fence, shippedPolicy } from '../support/real-server.ts';
import { connectClient } from '../support/sdk-clients.ts';
import { until } from '../support/waiting.ts';

const FILES = {
  'alpha/notes.txt': 'Notes',
  'alpha/config.json': '{"path": "/etc/app", "stream": "stderr"}',
  'beta/secret.txt': 'Secret merger',
  'alpha2/secret.txt': 'Secret of a longer name',
};

describe('policies/filesystem.yaml, before the MCP filesystem server', () => {
  const server = new FilesystemServer();
  let api;
  let before;

  /** The policy and the tests say /data, for which the server's folder stands in. */
  const placed = (text) => text.replaceAll('/data', server.dir);

  beforeAll(async () => {
    for (const [name, content] of Object.entries(FILES)) {
      mkdirSync(dirname(join(server.dir, name)), { recursive: true });
      writeFileSync(join(server.dir, name), content);
    }
    before = everyFile();
    await server.start();
    api = await fence(server, placed(shippedPolicy('filesystem')), 'files', {
      acme: ['alpha=write'],
      beta: ['beta=write'],
      auditor: ['alpha=write', 'beta=read'],
    });
  });

  afterAll(() => Promise.all([api?.site.close(), server.close()]));

  function everyFile() {
    const entries = readdirSync(server.dir, { recursive: true, withFileTypes: true });
    const paths = entries.map((entry) => [join(entry.parentPath, entry.name), entry.isFile()]);
    return Object.fromEntries(paths.map(([path, isFile]) => [path, isFile && readFileSync(path, 'utf8')]));
  }

  /** `text` gives a tool's answer, which must be no error, and `cause` that of its denial. */
  async function connect(subject, { url = api.gateway.url, kind = '1.x' } = {}) {
    const session = await connectClient(kind, url, api.tokens[subject]);
    const call = (tool, args = {}) => session.call(tool, JSON.parse(placed(JSON.stringify(args))));
    return {
      ...session,
      call,
      async text(...asked) {
        const { content, isError } = await call(...asked);
        if (isError) throw new Error(content[0].text);
        return content[0].text;
      },
      async cause(...asked) {
        const text = await call(...asked).then(JSON.stringify, (error) => error.message);
        return refOf(text) ? api.gateway.cause({ text }) : text;
      },
    };
  }

  test.each([
    ['acme', 'alpha', '1.x'],
    ['beta', 'beta', '2.x legacy'],
  ])('%s works in /data/%s by absolute paths with spaces, from a %s client', async (subject, name, kind) => {
    const { text, call } = await connect(subject, { kind });
    const folder = `/data/${name}/Q1 [draft]`;
    const [first, path] = [`${folder}/my plan.txt`, `${folder}/plan, 100% (été).txt`];
    await text('create_directory', { path: folder });
    await text('write_file', { path: first, content: 'one' });
    await text('edit_file', { path: first, edits: [{ oldText: 'one', newText: 'two' }] });
    await text('move_file', { source: first, destination: path });
    expect(await text('read_text_file', { path })).toBe('two');
    expect(await text('read_multiple_files', { paths: [path] })).toContain('two');
    expect((await call('read_media_file', { path })).content[0].resource.blob).toBe(btoa('two'));
    expect(await text('get_file_info', { path })).toContain('size: 3');
    expect(await text('search_files', { path: `/data/${name}`, pattern: '**/plan*' })).toBe(placed(path));
    for (const tool of ['list_directory', 'list_directory_with_sizes', 'directory_tree']) {
      expect(await text(tool, { path: `/data/${name}/` })).toContain('Q1 [draft]');
    }
    rmSync(placed(folder), { recursive: true });
    expect(everyFile()).toEqual(before);
  });

  test('a JSON file is read whatever its keys', async () => {
    const { text } = await connect('acme');
    expect(await text('read_text_file', { path: '/data/alpha/config.json' })).toBe(FILES['alpha/config.json']);
  });

  test('the policy has every tool of the server but two, each with all of its arguments', async () => {
    const argumentsOf = async ({ client }) =>
      Object.fromEntries(
        (await client.listTools()).tools.map(({ name, inputSchema }) => [name, Object.keys(inputSchema.properties)]),
      );
    const { read_file, list_allowed_directories, ...rest } = await argumentsOf(await connect('acme', server));
    expect(await argumentsOf(await connect('acme'))).toEqual(rest);
  });

  const PATHS = {
    'argument-outside-slice': ['/data/beta/secret.txt', '/data/beta', '/data/alpha2/secret.txt', '/data/ALPHA/x'],
    'value-not-like': [
      '/data',
      '/data/',
      '',
      '.',
      '~',
      'alpha',
      'beta/secret.txt',
      'alpha/../beta/secret.txt',
      '/data/alpha/..',
      '/data/alpha/../beta/secret.txt',
      '/data/alpha/./../beta/secret.txt',
      '/data/alpha//../beta/secret.txt',
      '/data/alpha/%2e%2e/beta/secret.txt',
      '/data/alpha/..%2Fbeta/secret.txt',
      '/data/alpha/..\\beta\\secret.txt',
      '/data/alpha/x\n/data/beta/secret.txt',
      '/data/alpha/x\0',
      '/data//beta/secret.txt',
      '/data/./beta/secret.txt',
      '/data/beta/../alpha/notes.txt',
      ' /data/beta/secret.txt',
      '"/data/beta/secret.txt"',
      'file:///data/beta/secret.txt',
    ],
  };
  const OWN = '/data/alpha/notes.txt';
  /** Arguments are read to any depth, so this text names alpha wherever it stands. */
  const DECOY = '{"path": "/data/alpha"}';

  describe.each(Object.entries(PATHS))('acme is denied as %s', (expected, paths) => {
    test.each(paths)('%j, in every argument that takes a path', async (path) => {
      const { cause } = await connect('acme');
      const reads = ['read_text_file', 'read_media_file', 'get_file_info', 'list_directory'];
      const calls = [
        ...[...reads, 'list_directory_with_sizes', 'create_directory'].map((tool) => [tool, { path }]),
        ['directory_tree', { path, excludePatterns: [DECOY] }],
        ['search_files', { path, pattern: '**', excludePatterns: [DECOY] }],
        ['read_multiple_files', { paths: [OWN, path] }],
        ['write_file', { path, content: DECOY }],
        ['edit_file', { path, edits: [{ oldText: 'Secret', newText: DECOY }] }],
        ['move_file', { source: path, destination: '/data/alpha/taken' }],
        ['move_file', { source: OWN, destination: path }],
      ];
      const causes = await Promise.all(calls.map(async ([tool, args]) => [tool, await cause(tool, args)]));
      expect(causes).toEqual(calls.map(([tool]) => [tool, expected]));
      expect(everyFile()).toEqual(before);
    });
  });

  test.each([
    ['read_file', { path: '/data/beta/secret.txt' }, 'undeclared'],
    ['list_allowed_directories', {}, 'undeclared'],
    ['Read_Text_File', { path: '/data/beta/secret.txt' }, 'undeclared'],
    ['read_text_file', { path: [OWN, '/data/beta/secret.txt'] }, 'argument-outside-slice'],
    ['read_text_file', { path: OWN, paths: ['/data/beta/secret.txt'] }, 'argument-not-accepted'],
    ['read_text_file', { PATH: OWN }, 'argument-not-accepted'],
    ['list_directory', {}, 'no-stream-named'],
    ['write_file', { path: '/data/alpha/a.json', content: '{"path": "src"}' }, 'value-not-like'],
  ])('%s with %j is denied as %s', async (tool, args, expected) => {
    expect(await (await connect('acme')).cause(tool, args)).toBe(expected);
    expect(everyFile()).toEqual(before);
  });

  test.each(['../beta/*', '/data/beta/*', '**/secret*', '{..,.}/**/secret*'])(
    'the pattern %s does not lead a search out of the folder',
    async (pattern) => {
      const { text } = await connect('acme');
      expect(await text('search_files', { path: '/data/alpha', pattern })).toBe('No matches found');
    },
  );

  test('a folder held at read is read, and no file is moved out of it', async () => {
    const { text, cause } = await connect('auditor');
    const source = '/data/beta/secret.txt';
    expect(await text('read_text_file', { path: source })).toBe('Secret merger');
    expect(await cause('move_file', { source, destination: '/data/alpha/taken' })).toBe('argument-outside-slice');
    expect(everyFile()).toEqual(before);
  });

  test("a link that something else made leads out, as the policy's comment warns", async () => {
    symlinkSync(placed('/data/beta'), placed('/data/alpha/link'));
    onTestFinished(() => rmSync(placed('/data/alpha/link')));
    const { text } = await connect('acme');
    expect(await text('read_text_file', { path: '/data/alpha/link/secret.txt' })).toBe('Secret merger');
  });

  describe("a client that answers roots/list with beta's folder", () => {
    const roots = () => ({ roots: [{ uri: pathToFileURL(placed('/data/beta')).href }] });
    const folderOf = async ({ text }) => (await text('list_allowed_directories')).split('\n')[1];

    test('changes nothing through the gateway', async () => {
      const seen = server.received.length;
      const acme = await connect('acme');
      acme.answer('roots/list', roots);
      await acme.client.sendRootsListChanged().catch(() => {});
      // The server numbers its requests, so an answer can be sent without seeing the question.
      for (const id of [0, 1, 2]) await acme.transport.send({ jsonrpc: '2.0', id, result: roots() }).catch(() => {});
      expect(await acme.text('read_text_file', { path: OWN })).toBe('Notes');
      expect(await acme.cause('read_text_file', { path: 'secret.txt' })).toBe('value-not-like');

      expect(JSON.stringify(server.received.slice(seen))).not.toMatch(/"roots"|roots\/list/);
      expect(await folderOf(await connect('acme', server))).toBe(server.dir);
    });

    test('points the server at it without the gateway', async () => {
      const direct = await connect('acme', server);
      direct.answer('roots/list', roots);
      await until(async () => {
        await direct.client.sendRootsListChanged();
        return (await folderOf(direct)) === placed('/data/beta');
      });
    });
  });
});
