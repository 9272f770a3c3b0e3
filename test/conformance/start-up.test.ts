import { readFileSync, rmSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { Site } from '../support/site.ts';
import { startUpstream } from '../support/upstream.ts';

function emptySite() {
  const site = new Site();
  onTestFinished(() => site.close());
  return site;
}

test('"init" makes a folder that "check" accepts, and never overwrites', async () => {
  const site = emptySite();
  for (const name of ['rowfence.yaml', 'policy.yaml']) rmSync(site.path(name));
  expect(await site.ok('init')).toMatch(/rowfence\.yaml[\s\S]*policy\.yaml[\s\S]*seal\.jwk/);
  expect(JSON.parse(await site.ok('check', '--json'))).toMatchObject({ ok: true, tools: 0, rows: 0 });

  site.write('policy.yaml', 'mine');
  const kept = () => ['policy.yaml', '.rowfence/keys/signing.private.jwk'].map((name) => readFileSync(site.path(name)));
  const before = kept();
  rmSync(site.path('.rowfence/keys/seal.jwk'));
  expect(await site.ok('init')).toBe('created .rowfence/keys/seal.jwk\n');
  expect(kept()).toEqual(before);
});

test.each(['check', 'serve'])('"%s" stops at what is wrong, and says where and what to do', async (command) => {
  const site = emptySite();
  const stops = async (pattern) =>
    expect(await site.run(command)).toMatchObject({ status: 2, stdout: '', stderr: expect.stringMatching(pattern) });
  await stops(/is missing.*rowfence init/);
  site.writePolicy('version: 1\nclasses: [cost]\ntools:\n  show: { classes: [csot] }\n');
  await stops(/policy\.yaml:4: .*did you mean "cost"/);
});

test('"check" fails on a store that "serve" would deny every request for', async () => {
  const site = emptySite();
  await site.ok('init');
  site.write('.rowfence/bindings.jsonl', '{"forged":true}\n');
  expect(await site.run('check')).toMatchObject({ status: 2, stderr: expect.stringContaining('store:') });
});

test.each(['listen', 'admin'])('"serve" exits when its "%s" address is taken', async (key) => {
  const [site, other] = [emptySite(), await startUpstream()];
  onTestFinished(other.close);
  site.writeSettings({ [key]: new URL(other.url).host });
  await site.ok('init');
  expect(await site.run('serve')).toMatchObject({ status: 2, stderr: expect.stringContaining(`change "${key}"`) });
});
