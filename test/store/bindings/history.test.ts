import { appendFileSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { signingKey, trustedKeys } from '../../../gateway/config/keys.ts';
import { Denial } from '../../../gateway/core/denial.ts';
import { extendChain, NO_ROWS } from '../../../gateway/store/bindings/chain.ts';
import { FileStore } from '../../../gateway/store/bindings/file-store.ts';
import { hashLine } from '../../../gateway/store/bindings/row.ts';
import { runs } from '../../support/fuzz.ts';
import { binding, StoreSite, streamsOf } from './stores.ts';

const WRITES = [1, 2, 1, 3];

test('whatever becomes of its file, a running store denies or serves a whole write, and never an older one', async () => {
  const site = await StoreSite.create();
  const [key, keys] = await Promise.all([signingKey(site.settings), trustedKeys(site.settings)]);
  // Row N binds the stream "rowN", so a grant says which row it came from.
  const files = new Map([[0, Buffer.alloc(0)]]);
  let head = NO_ROWS;
  for (const count of WRITES) {
    const changes = Array.from({ length: count }, (_, at) => binding('acme', `row${head.rows + at + 1}`));
    const { lines } = await extendChain(head, changes, 'test', key);
    files.set(head.rows + count, Buffer.concat([files.get(head.rows), Buffer.from(`${lines.join('\n')}\n`)]));
    head = { rows: head.rows + count, hash: hashLine(lines.at(-1)) };
  }
  const whole = files.get(head.rows);

  const noise = fc.oneof(fc.uint8Array({ maxLength: 2 }), fc.constantFrom('\n', '\r\n', '\ufeff').map(Buffer.from));
  const edited = fc
    .tuple(fc.constantFrom(...files.values()), fc.noBias(fc.nat(whole.length)), fc.nat(2), noise)
    .map(([file, at, cut, added]) => Buffer.concat([file.subarray(0, at), added, file.subarray(at + cut)]));
  const content = fc.oneof(
    fc.constantFrom(...files.values()),
    fc.constantFrom(...files.values()).map((file) => Buffer.from(`${file}`.replaceAll('\n', '\r\n'))),
    fc.noBias(fc.nat(whole.length)).map((length) => whole.subarray(0, length)),
    edited,
  );
  const steps = fc.array(fc.tuple(content, fc.boolean()), { minLength: 1, maxLength: 6 });

  const put = (bytes, byRename) => {
    const before = readFileSync(site.file);
    if (byRename) {
      writeFileSync(`${site.file}.new`, bytes);
      renameSync(`${site.file}.new`, site.file);
    } else if (bytes.subarray(0, before.length).equals(before)) {
      appendFileSync(site.file, bytes.subarray(before.length));
    } else writeFileSync(site.file, bytes);
  };
  const property = fc.asyncProperty(steps, async (history) => {
    const store = new FileStore(site.file, async () => keys);
    let seen = 0;
    for (const [bytes, byRename] of [...history, [whole, false]]) {
      put(bytes, byRename);
      const fresh = new FileStore(site.file, async () => keys);
      const isSound = !((await fresh.current()) instanceof Denial) && fresh.head().rows >= seen;
      const streams = await streamsOf(store, 'acme');
      if (isSound) seen = fresh.head().rows;
      expect([...files.keys()]).toContain(seen);
      expect(streams).toEqual(
        isSound ? (seen ? [`row${seen}=read`] : undefined) : expect.stringMatching(/^store-unusable/),
      );
    }
    expect(seen).toBe(head.rows);
  });
  await fc.assert(property, runs(60));
});
