import { readFileSync, writeFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, onTestFinished } from 'vitest';
import { createMissingKeys, signingKey } from '../../../gateway/config/keys.ts';
import { loadSettings } from '../../../gateway/config/settings-file.ts';
import { formatGrant } from '../../../gateway/core/access/names.ts';
import { Denial } from '../../../gateway/core/denial.ts';
import { extendChain, NO_ROWS } from '../../../gateway/store/bindings/chain.ts';
import { createStore, openBindingStore } from '../../../gateway/store/bindings/open-store.ts';
import { hashLine } from '../../../gateway/store/bindings/row.ts';
import { writeRows } from '../../../gateway/store/bindings/writer.ts';
import { createLedger } from '../../../gateway/store/ledger/open-ledger.ts';
import { keyPair } from '../../support/key-pair.ts';
import { NO_POSTGRES, Postgres, sql } from '../../support/postgres.ts';
import { Site } from '../../support/site.ts';

export const binding = (subject, ...streams) => ({
  action: 'enroll',
  kind: 'binding',
  issuer: 'local',
  subject,
  streams,
});

/** A site with keys and an empty store, which a test can also reach behind the commands' back. */
export class StoreSite extends Site {
  settings;

  /** It is removed when the test ends. */
  static async create(files = {}) {
    const site = new StoreSite(files);
    onTestFinished(() => site.close());
    site.settings = loadSettings(site.path('rowfence.yaml'));
    await createMissingKeys(site.settings);
    await createStore(site.settings);
    await createLedger(site.settings);
    return site;
  }

  get file() {
    return this.path('.rowfence', 'bindings.jsonl');
  }

  /** Appends the changes as one write. */
  add(...changes) {
    return writeRows(this.settings, 'test', () => changes);
  }

  async open(settings = this.settings) {
    const store = await openBindingStore(settings);
    onTestFinished(() => store.close());
    return store;
  }

  sql(text, values = undefined) {
    return sql(this.settings.store.url, text, values);
  }

  async lines() {
    if (!this.settings.store) return readFileSync(this.file, 'utf8').split('\n').slice(0, -1);
    return (await this.sql('SELECT line FROM rowfence.bindings ORDER BY seq')).map(({ line }) => line);
  }

  /** Makes the store hold these lines. In the database it touches only the rows that differ. */
  async setLines(lines) {
    if (!this.settings.store) return writeFileSync(this.file, lines.map((line) => `${line}\n`).join(''));
    await this.sql(
      `WITH cut AS (DELETE FROM rowfence.bindings WHERE seq > cardinality($1::text[]))
       INSERT INTO rowfence.bindings SELECT n, line FROM unnest($1::text[]) WITH ORDINALITY AS new (line, n)
       ON CONFLICT (seq) DO UPDATE SET line = excluded.line WHERE bindings.line <> excluded.line`,
      [lines],
    );
  }

  /** `lines` and, after them, one write of `changes`, signed with the site's key or the one given. */
  async extended(lines, changes, key = undefined) {
    const head = lines.length === 0 ? NO_ROWS : { rows: lines.length, hash: hashLine(lines.at(-1)) };
    return [...lines, ...(await extendChain(head, changes, 'test', key ?? (await signingKey(this.settings)))).lines];
  }
}

/** A subject's streams as the store gives them now, `undefined` if it is unbound, or the reason for a denial. */
export async function streamsOf(store, subject) {
  const grants = await store.current();
  if (grants instanceof Denial) return `${grants.cause}: ${grants.detail.reason}`;
  return grants.binding('local', subject)?.grants.map(formatGrant);
}

/** Declares tests that share one cluster. `create` gives a site on a database of its own. */
export function onPostgres(declare) {
  describe.skipIf(NO_POSTGRES)('in PostgreSQL', () => {
    let cluster;
    beforeAll(async () => {
      cluster = await Postgres.create();
    });
    afterAll(() => cluster.close());
    const create = async ({ settings = {}, policy = {} } = {}) => {
      const store = { url: await cluster.createDatabase(), ...settings.store };
      return StoreSite.create({ settings: { ...settings, store }, policy });
    };
    declare(create, () => cluster);
  });
}

/** Declares the same tests for the file and for the database. */
export function onEachStore(declare) {
  describe('in a file', () => declare(StoreSite.create));
  onPostgres(declare);
}

const stranger = keyPair('ed25519').privateKey;
const widen = (line) => line.replace('alpha=read', 'gamma=read');
const GREEDY = [binding('acme', '*=admin')];

/** Three writes, of which the second holds `alpha=read`. */
export async function addThreeRows(site) {
  await site.add(binding('acme', '*=read'));
  await site.add(binding('acme', 'alpha=read'));
  await site.add(binding('beta', 'beta=read'));
}

/** Ways to damage those three rows, with the reason that each must be given. */
export const DAMAGE = [
  [
    'a row signed by an unknown key',
    (lines, site) => site.extended(lines, GREEDY, { kid: 'stranger', key: stranger }),
    /row 4 names the key "stranger", which is not trusted/,
  ],
  [
    'a forged row that names the trusted key',
    (lines, site) => site.extended(lines, GREEDY, { kid: JSON.parse(lines[0]).kid, key: stranger }),
    /row 4 does not match its signature/,
  ],
  [
    'a forged row that poses as an unfinished write',
    async (lines, site) =>
      (await site.extended(lines, [...GREEDY, ...GREEDY], { kid: JSON.parse(lines[0]).kid, key: stranger })).slice(
        0,
        4,
      ),
    /row 4 does not match its signature/,
  ],
  ['a line that is no row', (lines) => [...lines, '<<<<<<< HEAD'], /row 4 is not one JSON object/],
  ['an old row added again', (lines) => [...lines, lines[0]], /row 1 stands where row 4 belongs/],
  ['an old row altered, at the same length', (lines) => lines.map(widen), /row 3 does not name the hash of row 2/],
  [
    'an old row altered, and a sound one added',
    async (lines, site) => (await site.extended(lines, [binding('late', 'late=read')])).map(widen),
    /row 3 does not name the hash of row 2/,
  ],
  [
    'the last row altered',
    (lines) => lines.with(2, lines[2].replace('beta=read', 'zeta=read')),
    /row 3 does not match its signature/,
  ],
  ['two rows swapped', ([one, two, three]) => [two, one, three], /row 2 stands where row 1 belongs/],
  ['a row removed', ([one, , three]) => [one, three], /row 3 stands where row 2 belongs/],
];

/** Stores that are sound in themselves, so that only a gateway that has seen the three rows can tell. */
export const ROLLBACKS = [
  ['rows cut from the end', (lines) => lines.slice(0, 1), /it has 1 of the 3 rows already verified/],
  ['an emptied store', () => [], /it has 0 of the 3 rows already verified/],
  [
    'another valid chain of the same length',
    async (lines, site) => site.extended(lines.slice(0, 2), GREEDY),
    /row 3 is not the one already verified/,
  ],
  [
    'another valid chain that is longer',
    (_, site) => site.extended([], [...GREEDY, ...GREEDY, ...GREEDY, ...GREEDY]),
    /row 3 is not the one already verified/,
  ],
];
