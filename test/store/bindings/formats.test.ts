import { cpSync, existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import {
  sealSecret,
  signingKey,
  trialSigningKey,
  trialVerifyingKey,
  trustedKeys,
} from '../../../gateway/config/keys.ts';
import { importBindings } from '../../../gateway/store/bindings/import-bindings.ts';
import { FileStore } from '../../../gateway/store/ledger/file-store.ts';
import { importLedger, openLedger } from '../../../gateway/store/ledger/open-ledger.ts';
import { ROOT } from '../../support/site.ts';
import { entry } from '../ledger/stores.ts';
import { addThreeRows, onPostgres, StoreSite, streamsOf } from './stores.ts';

const SAMPLES = join(ROOT, 'fixtures/formats');
const filesIn = (folder) => readdirSync(folder).map((name) => join(folder, name));

test('every row and key that is written today names a format that has a sample', async () => {
  const site = await StoreSite.create();
  await addThreeRows(site);
  const ledger = await openLedger(site.settings, () => {});
  await ledger.append(entry());
  await ledger.close();
  const written = {
    bindings: [site.file],
    ledger: filesIn(site.path('.rowfence/ledger')),
    keys: filesIn(site.path('.rowfence/keys')),
  };
  for (const [kind, files] of Object.entries(written)) {
    const lines = files.flatMap((file) => readFileSync(file, 'utf8').trimEnd().split('\n'));
    const samples = new Set(lines.map((line) => `${kind}-v${JSON.parse(line).v}`));
    expect(
      [...samples].map((name) => existsSync(join(SAMPLES, name))),
      kind,
    ).toEqual([true]);
  }
});

test('a key of a later format is refused', async () => {
  const site = await StoreSite.create();
  for (const file of filesIn(site.path('.rowfence/keys'))) {
    writeFileSync(file, readFileSync(file, 'utf8').replace('"v":1', '"v":2'));
  }
  for (const read of [signingKey, trustedKeys, trialSigningKey, trialVerifyingKey, sealSecret]) {
    await expect(async () => read(site.settings)).rejects.toThrow('format 1');
  }
});

onPostgres((create) => {
  test('the samples of format 1 are imported, and open there', async () => {
    const site = await create();
    cpSync(join(SAMPLES, 'bindings-v1'), site.path('.rowfence'), { recursive: true });
    expect(await importBindings(site.settings)).toMatchObject({ added: 7 });
    expect(await streamsOf(await site.open(), 'acme')).toEqual(['acmeCo/=admin', 'alpha=read']);
    const imported = await importLedger(new FileStore(join(SAMPLES, 'ledger-v1')), site.settings.store.url);
    expect(imported).toMatchObject({ added: 6, verdict: { breaks: [] } });
  });
});
