import { verify } from 'node:crypto';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { extendChain, followChain, headAfter, NO_ROWS, StoreDamage } from '../../../gateway/store/bindings/chain.ts';
import { splitLines } from '../../../gateway/store/bindings/file-reader.ts';
import { GrantTable } from '../../../gateway/store/bindings/grant-table.ts';
import { parseRow } from '../../../gateway/store/bindings/row.ts';
import { runs } from '../../support/fuzz.ts';
import { keyPair } from '../../support/key-pair.ts';
import { binding } from './stores.ts';

const RUNS = runs(300);
const { privateKey, publicKey } = keyPair('ed25519');
const signer = { kid: 'test', key: privateKey };
const trust = { where: 'store', keys: [{ kid: 'test', key: publicKey }] };

const read = async (bytes) => followChain(splitLines(bytes, 'store').lines, NO_ROWS, trust);
const fileOf = (lines) => Buffer.from(lines.map((line) => `${line}\n`).join(''));

async function storeOf(writes) {
  let bytes = Buffer.alloc(0);
  for (const changes of writes) {
    bytes = Buffer.concat([
      bytes,
      fileOf((await extendChain(headAfter(await read(bytes)), changes, 'me', signer)).lines),
    ]);
  }
  return bytes;
}

const [a, b, c, d] = ['a', 'b', 'c', 'd'].map((name) => binding(name, `${name}=read`, 'é/=admin'));
const STORE = await storeOf([[a], [b, c], [d]]);
const ROWS = await read(STORE);
const WHOLE_WRITES = [0, 1, 3, 4].map((count) => ROWS.slice(0, count));

test('any text comes back as it was written', async () => {
  const awkward = fc.constantFrom('\n', '\r', '\0', '"', '\\', '\u2028', '\ufeff', '\ud800', ',"sig":"', ' ');
  const text = fc.string({ unit: fc.oneof(awkward, fc.string({ unit: 'binary', maxLength: 2 })) });
  await fc.assert(
    fc.asyncProperty(text, text, async (subject, tenant) => {
      const change = { ...a, subject, tenant };
      expect(await read(await storeOf([[change]]))).toMatchObject([change]);
    }),
    RUNS,
  );
});

test('an edited store is refused, or gives whole writes exactly as they were signed', async () => {
  const inserted = fc.oneof(
    fc.uint8Array({ maxLength: 3 }),
    fc.constantFrom('\n', '\r\n', ' ', '"more":true,', '}\n{', 'null\n').map((text) => Buffer.from(text)),
    fc.tuple(fc.nat(STORE.length), fc.nat(400)).map(([from, length]) => STORE.subarray(from, from + length)),
    fc.json().map((json) => Buffer.from(`\n${json}\n`)),
  );
  const edit = fc.tuple(fc.nat(STORE.length), fc.oneof(fc.nat(2), fc.nat(STORE.length)), inserted);
  await fc.assert(
    fc.asyncProperty(fc.array(edit, { minLength: 1, maxLength: 3 }), async (edits) => {
      let bytes = STORE;
      for (const [at, cut, added] of edits)
        bytes = Buffer.concat([bytes.subarray(0, at), added, bytes.subarray(at + cut)]);
      const rows = await read(bytes).catch((error) => error);
      if (!(rows instanceof StoreDamage)) expect(WHOLE_WRITES).toContainEqual(rows);
    }),
    RUNS,
  );
});

test('a signed row with any value in any member is refused, or gives a table that ends what expires', async () => {
  const member = fc.constantFrom('action', 'kind', 'issuer', 'subject', 'tenant', 'streams', 'expires');
  const stream = fc.string({ unit: fc.constantFrom('a', '/', '.', '*', '=', 'read', 'admin', ' ') });
  const time = fc.stringMatching(/^\d{4}-[01]\d-[0-3]\dT[0-2]\d:[0-6]\d(:[0-6]\d(\.\d{1,12})?)?Z$/);
  const value = fc.oneof(fc.jsonValue({ maxDepth: 1 }), fc.array(stream), time, fc.constantFrom('role-grant', 'clear'));
  await fc.assert(
    fc.asyncProperty(member, value, async (name, held) => {
      const rows = await read(fileOf((await extendChain(NO_ROWS, [{ ...a, [name]: held }], 'me', signer)).lines)).catch(
        (error) => error,
      );
      if (rows instanceof StoreDamage) return;
      const [{ kind, issuer, subject, streams, expires }] = rows;
      const table = new GrantTable();
      table.add(rows);
      if (kind === 'binding') expect(table.binding(issuer, subject).grants).toHaveLength(streams.length);
      if (expires !== undefined) expect(table.expire(8e15).binding(issuer, subject)).toBeUndefined();
    }),
    RUNS,
  );
});

test('a store cut at any byte, as a crash leaves it, gives the writes that were finished', async () => {
  const { ends } = splitLines(STORE, 'store');
  for (let length = 0; length <= STORE.length; length++) {
    const finished = WHOLE_WRITES.findLast((rows) => (ends[rows.length - 1] ?? 0) <= length);
    expect(await read(STORE.subarray(0, length))).toEqual(finished);
  }
});

test('no bit of a finished row can be flipped, nor its signature spelled another way', async () => {
  for (let at = 0; at < STORE.length - 1; at++) {
    const bytes = Buffer.from(STORE);
    bytes[at] ^= 1 << (at % 8);
    await expect(read(bytes)).rejects.toThrow(StoreDamage);
  }
  const respelled = Buffer.from(STORE);
  respelled[STORE.length - '"}\n'.length - 1] += 1;
  await expect(read(respelled)).rejects.toThrow(StoreDamage);
});

test('a row with an unknown member is refused, since that member might narrow the grant', () => {
  const [line] = STORE.toString().split('\n');
  expect(parseRow(line)).toMatchObject({ seq: 1 });
  expect(parseRow(line.replace('{', '{"not_before":"2031-01-01",'))).toHaveProperty('problem');
});

test('a signature can be checked from the documented format alone', () => {
  const [, body, signature] = /^(.*),"sig":"(.*)"\}$/.exec(STORE.toString().split('\n')[0]);
  const signed = ['{"alg":"EdDSA"}', `${body}}`].map((part) => Buffer.from(part).toString('base64url')).join('.');
  expect(verify(null, Buffer.from(signed), publicKey, Buffer.from(signature, 'base64url'))).toBe(true);
});
