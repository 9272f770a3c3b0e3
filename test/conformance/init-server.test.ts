import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { startFleet } from '../../fixtures/fleet/server.ts';
import { loadPolicy } from '../../gateway/config/policy-file.ts';
import { loadSettings } from '../../gateway/config/settings-file.ts';
import { freePort } from '../support/free-port.ts';
import { ROOT, rowfence } from '../support/site.ts';

const [FILESYSTEM, MEMORY] = ['filesystem', 'memory'].map((name) => join(ROOT, `node_modules/.bin/mcp-server-${name}`));

function emptyFolder() {
  const cwd = mkdtempSync(join(tmpdir(), 'rowfence-init-'));
  onTestFinished(() => rmSync(cwd, { recursive: true }));
  return { cwd, run: (...args) => rowfence(args, { cwd }), read: (name) => readFileSync(join(cwd, name), 'utf8') };
}

test('a program for each tenant gets a draft that loads with no warning, and stays with such settings', async () => {
  const { cwd, run, read } = emptyFolder();
  const env = ['--env', `MEMORY_FILE_PATH=${cwd}/{name}.jsonl`, '--env', 'TEXT=a: ${HOME} #b'];
  const { status, stdout } = await run('init', ...env, '--command', '--', MEMORY, '--flag', '007');
  expect([status, stdout]).toEqual([0, expect.stringContaining('rowfence identity enroll')]);
  const { upstream } = loadSettings(join(cwd, 'rowfence.yaml')).servers[0];
  expect(upstream).toMatchObject({ command: [MEMORY, '--flag', '007'], env: { TEXT: 'a: ${HOME} #b' }, cwd });
  expect(read('policy.yaml')).toMatch(/delete_entities:\n {4}classes: \[tools\]\n {4}needs: write/);
  expect((await run('policy', 'check', 'policy.yaml')).stdout).toContain('9 tools, 0 warnings');
  expect((await run('check')).status).toBe(0);
});

test("the draft denies a name that could open another's folder, unless the streams are named so", async () => {
  const patternFor = async (...folders) => {
    const { cwd, run } = emptyFolder();
    for (const name of folders) mkdirSync(join(cwd, 'data', name), { recursive: true });
    await run('init', '--command', '--', FILESYSTEM, 'data/{name}');
    return loadPolicy(join(cwd, 'policy.yaml')).slice.pattern;
  };
  const [plain, mixed] = await Promise.all([patternFor('lost+found', 'zeta'), patternFor('acmeCo')]);
  expect(['zeta', 'Zeta', 'zeta.', 'zeta:ro'].filter((name) => plain.test(name))).toEqual(['zeta']);
  expect(mixed).toBeUndefined();
});

test('a program that all tenants would share gets a draft that does not load', async () => {
  const { cwd, run } = emptyFolder();
  const { status, stdout } = await run('init', '--command', '--', FILESYSTEM, cwd);
  expect([status, stdout]).toEqual([0, expect.stringContaining('rowfence policy check policy.yaml')]);
  expect(await run('check')).toMatchObject({ status: 2, stderr: expect.stringContaining('classes') });
});

test('a program that cannot start leaves nothing behind, and starts where it was named once it can', async () => {
  const { cwd, run } = emptyFolder();
  const init = () => run('init', '--config', 'etc/r.yaml', '--command', '--', FILESYSTEM, 'data/{name}');
  expect(await init()).toMatchObject({ status: 2, stderr: expect.stringContaining('make its folder') });
  expect((await run('init', '--command', '--', 'no-such-program', '{name}')).stderr).toMatch(
    /"no-such-program" cannot start: it is not on the PATH(?!.*folder)/,
  );
  expect(readdirSync(cwd, { recursive: true })).toEqual(['etc']);

  mkdirSync(join(cwd, 'data/acme'), { recursive: true });
  expect((await init()).stdout).toContain('--subject acme --stream acme=write --actor "$(whoami)" --config etc/r.yaml');
  expect(await init()).toMatchObject({ status: 2, stderr: expect.stringContaining('etc/r.yaml exists') });
  expect(existsSync(join(cwd, 'etc/r.yaml'))).toBe(true);
});

test("--url drafts from the server's lists, or says how to once it is there", async () => {
  const fleet = await startFleet();
  onTestFinished(() => fleet.close());
  const [up, down] = [emptyFolder(), emptyFolder()];
  expect((await up.run('init', '--url', `${fleet.url}/mcp`)).stdout).toContain('rowfence policy check');
  expect(up.read('rowfence.yaml')).toContain(`url: ${fleet.url}\n`);
  expect(up.read('policy.yaml')).toMatch(/fleet_show:\n {4}classes: \[\]/);

  const { status, stdout } = await down.run('init', '--url', `http://127.0.0.1:${await freePort()}/v1/mcp`);
  expect([status, stdout]).toEqual([0, expect.stringContaining('scaffold --mcp-path /v1/mcp > policy.yaml')]);
  expect((await down.run('check')).status).toBe(0);
});

test.each([
  [['--command'], '--command -- PROGRAM'],
  [['program'], '--command -- PROGRAM'],
  [['--env', 'A=b'], '--command -- PROGRAM'],
  [['--stream', 'a/b', '--command', 'a', '{name}'], 'rowfence: the stream "a/b" does not fit'],
  [['--env', 'A', '--command', 'a'], 'NAME=VALUE'],
  [['--url', 'http://127.0.0.1:1', '--command', 'a'], 'cannot be used with'],
  ...['localhost:3000', 'ftp://a', 'http://u:p@127.0.0.1:1', 'http://127.0.0.1:1/?a'].map((url) => [
    ['--url', url],
    '--url must',
  ]),
])('init %j is refused, and writes nothing', async (args, message) => {
  const { cwd, run } = emptyFolder();
  expect(await run('init', ...args)).toMatchObject({ status: 2, stderr: expect.stringContaining(message) });
  expect(readdirSync(cwd)).toEqual([]);
});
