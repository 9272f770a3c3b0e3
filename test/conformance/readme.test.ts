import { execFile } from 'node:child_process';
import { cpSync, existsSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { startFleet } from '../../fixtures/fleet/server.ts';
import { connectClient } from '../support/sdk-clients.ts';
import { BINARY, ROOT, Site } from '../support/site.ts';

const README = readFileSync(join(ROOT, 'README.md'), 'utf8');
const blockWith = (text) =>
  README.split('```')
    .find((block) => block.startsWith('sh\n') && block.includes(text))
    .slice(3);

const shellIn = (site) => async (script, env) => {
  const withCommand = `rowfence() { "${process.execPath}" "${BINARY}" "$@"; }\n${script}`;
  const options = { cwd: site.dir, env: { ...process.env, ...env } };
  return (await promisify(execFile)('bash', ['-ec', withCommand], options)).stdout;
};
const onFreePorts = (settings) => settings.replace(/^((?:listen|admin): .*:)\d+/gm, (_, start) => `${start}0`);

test("the README's five commands give each tenant its own folder of the filesystem server", async () => {
  const site = new Site();
  onTestFinished(() => site.close());
  for (const name of readdirSync(site.dir)) rmSync(site.path(name));
  // The checkout's copy of the server stands in for the download.
  const env = { PATH: `${join(ROOT, 'node_modules/.bin')}:${process.env.PATH}` };
  const commands = blockWith('--command').trim().split('\n');
  expect([commands.length, commands.at(-1)]).toEqual([5, 'rowfence serve']);
  await shellIn(site)(commands.slice(1, -1).join('\n'), env);
  site.write('rowfence.yaml', onFreePorts(readFileSync(site.path('rowfence.yaml'), 'utf8')));
  const { url } = await site.serve({ env });

  const [, mint] = /`(rowfence token mint .*?)`/.exec(README);
  for (const name of ['acme', 'globex']) site.write(`data/${name}/plan.txt`, `the plan of ${name}`);
  for (const [own, other] of [
    ['acme', 'globex'],
    ['globex', 'acme'],
  ]) {
    const token = (await shellIn(site)(mint.replace('acme', own))).trim();
    for (const kind of ['1.x', '2.x auto']) {
      const { call } = await connectClient(kind, url, token);
      const read = async (path) => (await call('read_text_file', { path })).content[0].text;
      expect(await read(site.path(`data/${own}/plan.txt`))).toBe(`the plan of ${own}`);
      expect(await read(site.path(`data/${other}/plan.txt`))).toMatch(/^Access denied/);
      expect(await read(`../${other}/plan.txt`)).toMatch(/^Access denied/);
      expect((await call('write_file', { path: `${kind}.txt`, content: own })).isError).toBeFalsy();
      expect(readFileSync(site.path(`data/${own}/${kind}.txt`), 'utf8')).toBe(own);
    }
  }
});

test("the README's commands put the gateway in front of the fleet server", async () => {
  const [site, fleet] = [new Site(), await startFleet({ host: '127.0.0.1', port: 0 })];
  onTestFinished(() => Promise.all([site.close(), fleet.close()]));
  cpSync(join(ROOT, 'policies'), site.path('policies'), { recursive: true });
  const shell = shellIn(site);

  // The test serves on free ports, where the README has fixed ones.
  const setUp = blockWith('policies/fleet.yaml').replace('rowfence serve &', 'echo "$TOKEN"');
  const TOKEN = (await shell(setUp)).trim().split('\n').at(-1);
  const settings = readFileSync(site.path('trial/rowfence.yaml'), 'utf8');
  expect(settings).toMatch(/^listen: 127\.0\.0\.1:8080$/m);
  site.write('trial/rowfence.yaml', onFreePorts(settings).replace('http://127.0.0.1:3000', fleet.url));
  const gateway = await site.serve({ args: ['--config', 'trial/rowfence.yaml'] });

  const acme = await connectClient('1.x', gateway.url, TOKEN);
  expect((await acme.call('fleet_show')).content[0].text).toMatch(/^(?!.*beta).*"alpha"/);
  const calls = blockWith('/debug/leak')
    .replaceAll('http://127.0.0.1:8080', gateway.url)
    .replace('http://127.0.0.1:3000', fleet.url);
  const printed = (await shell(calls, { TOKEN })).replace(/"ref":"\w+"/, '"ref":"…"');
  for (const [, promised] of calls.matchAll(/^# (.*)$/gm)) expect(printed).toContain(promised);
  const { data } = await acme.call('fleet_show').catch((error) => error);
  expect(await shell(`cd trial && rowfence why ${data.error.ref}`)).toContain('boundary-violation');
});

test('every link between the pages leads to a file and a heading', () => {
  const pages = ['README.md', ...readdirSync(join(ROOT, 'docs')).map((name) => `docs/${name}`)].filter((name) =>
    name.endsWith('.md'),
  );
  const anchorsOf = (path) =>
    Array.from(readFileSync(path, 'utf8').matchAll(/^#+ (.*)$/gm), ([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  const broken = pages.flatMap((page) => {
    const links = readFileSync(join(ROOT, page), 'utf8').matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)/g);
    return Array.from(links).flatMap(([link, file, anchor]) => {
      const path = file ? join(ROOT, dirname(page), file) : join(ROOT, page);
      return existsSync(path) && (!anchor || anchorsOf(path).includes(anchor)) ? [] : `${page}: ${link}`;
    });
  });
  expect(broken).toEqual([]);
});
