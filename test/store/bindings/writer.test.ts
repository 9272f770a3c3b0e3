import { expect, onTestFinished, test, vi } from 'vitest';
import { readRows } from '../../../gateway/store/bindings/read-rows.ts';
import { Writer } from '../../../gateway/store/bindings/writer.ts';
import { watchSyncs } from '../../support/syncs.ts';
import { addThreeRows, binding, DAMAGE, onEachStore, ROLLBACKS, StoreSite } from './stores.ts';

async function openWriter(site) {
  const writer = new Writer(site.settings);
  onTestFinished(() => writer.close());
  await writer.catchUp();
  return writer;
}

onEachStore((create) => {
  test('a writer that stays open parses only the rows of others, once', async () => {
    const site = await create();
    await addThreeRows(site);
    const writer = await openWriter(site);
    await site.add(binding('other', 'a=read'));
    const parse = vi.spyOn(JSON, 'parse');
    onTestFinished(() => parse.mockRestore());
    for (const subject of ['a', 'b', 'c']) await writer.write('test', () => [binding(subject, 'a=read')]);
    expect(parse.mock.calls.filter(([text]) => text.includes('"seq"'))).toHaveLength(1);
    expect(await readRows(site.settings)).toEqual(expect.arrayContaining([...writer.held.byKey.values()]));
    expect(writer.held.head.rows).toBe(7);
  });

  test('it signs nothing after damage or a rollback', async () => {
    const site = await create();
    await addThreeRows(site);
    const writer = await openWriter(site);
    const sound = await site.lines();
    for (const [, damage, reason] of [...DAMAGE, ...ROLLBACKS]) {
      const damaged = await damage(sound, site);
      await site.setLines(damaged);
      await expect(writer.write('test', () => [binding('x', 'x=read')])).rejects.toThrow(reason);
      expect(await site.lines()).toEqual(damaged);
      await site.setLines(sound);
      await writer.catchUp();
    }
    expect(await writer.write('test', () => [binding('x', 'x=read')])).toMatchObject([{ seq: 4 }]);
  });
});

test("a write that finds nothing to do still syncs another writer's rows, once", async () => {
  const site = await StoreSite.create();
  await addThreeRows(site);
  const writer = await openWriter(site);
  const synced = await watchSyncs((stats) => stats.isFile());
  await writer.write('test', () => []);
  await writer.write('test', () => []);
  expect(synced).toEqual([true]);
});
