import { execFile } from 'node:child_process';
import { cpSync, existsSync, readdirSync, readFileSync } from 'node:fs';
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

test("the README's commands put the gateway in front of the fleet server", async () => {
  const [site, fleet] = [new Site(), await startFleet({ host: '127.0.0.1', port: 0 })];
  onTestFinished(() => Promise.all([site.close(), fleet.close()]));
  cpSync(join(ROOT, 'policies'), site.path('policies'), { recursive: true });
  const shell = async (script, env) => {
    const withCommand = `rowfence() { "${process.execPath}" "${BINARY}" "$@"; }\n${script}`;
    return (await promisify(execFile)('bash', ['-ec', withCommand], { cwd: site.dir, env: { ...process.env, ...env } }))
      .stdout;
  };

  // The test serves on free ports, where the README has fixed ones.
  const setUp = blockWith('rowfence init').replace('rowfence serve &', 'echo "$TOKEN"');
  const TOKEN = (await shell(setUp)).trim().split('\n').at(-1);
  const settings = readFileSync(site.path('trial/rowfence.yaml'), 'utf8');
  expect(settings).toMatch(/^listen: 127\.0\.0\.1:8080$/m);
  site.write(
    'trial/rowfence.yaml',
    settings
      .replace(/^((?:listen|admin): .*:)\d+/gm, (_, start) => `${start}0`)
      .replace('http://127.0.0.1:3000', fleet.url),
  );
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
