import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { startFleet } from '../../../fixtures/fleet/server.ts';
import { freePort } from '../../support/free-port.ts';
import { BINARY, ROOT, Site } from '../../support/site.ts';

const read = (path) => readFileSync(join(ROOT, path), 'utf8');

test("the manual's recipe goes from sign-up to off-boarding", async () => {
  const fleet = await startFleet({ host: '127.0.0.1', port: 0 });
  const site = await Site.create({ settings: { upstream: { url: fleet.url } }, policy: read('policies/fleet.yaml') });
  onTestFinished(() => Promise.all([site.close(), fleet.close()]));
  const [gateway, port] = await Promise.all([site.serve(), freePort()]);

  // The test uses free ports, where the manual has fixed ones.
  const section = read('docs/bindings.md')
    .split(/^## /m)
    .find((part) => part.startsWith('From sign-up to off-boarding'))
    .replaceAll('127.0.0.1:8081', `127.0.0.1:${port}`)
    .replaceAll('http://127.0.0.1:8080', gateway.url);
  const [settings, start, calls] = Array.from(section.matchAll(/^```\w+\n(.*?)^```/gms), ([, block]) => block);
  site.write('rowfence.yaml', readFileSync(site.path('rowfence.yaml'), 'utf8') + settings);
  site.write('bin/rowfence', `#!/bin/sh\nexec "${process.execPath}" "${BINARY}" "$@"\n`);
  chmodSync(site.path('bin/rowfence'), 0o755);

  const env = { ...process.env, PATH: `${site.path('bin')}:${process.env.PATH}`, no_proxy: '127.0.0.1' };
  const shell = spawn('bash', ['-e'], { cwd: site.dir, env });
  onTestFinished(() => shell.stdin.end());
  let events = '';
  const listening = new Promise((resolve) => {
    shell.stderr.on('data', (chunk) => {
      events += chunk;
      if (/"msg":"listening"|^rowfence: /m.test(events)) resolve();
    });
  });
  shell.stdin.write(`${start}trap "kill $!" EXIT\n`);
  await listening;
  shell.stdin.end(calls);
  const [printed, [status]] = await Promise.all([text(shell.stdout), once(shell, 'close')]);

  expect(status, events).toBe(0);
  const promised = Array.from(calls.matchAll(/^# (\{.*)$/gm), ([, line]) => line);
  expect(promised).toHaveLength(3);
  const pattern = promised.join('…').replace(/[[\]{}]/g, '\\$&');
  expect(printed).toMatch(new RegExp(pattern.replaceAll('…', '.*'), 's'));
});
