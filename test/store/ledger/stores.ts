import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { afterAll, onTestFinished } from 'vitest';
import { loadSettings } from '../../../gateway/config/settings-file.ts';
import { Chain } from '../../../gateway/store/ledger/chain.ts';
import { newRef } from '../../../gateway/store/ledger/ledger.ts';
import { createLedger, openLedger, openLedgerStore, openSink } from '../../../gateway/store/ledger/open-ledger.ts';
import { LedgerReader } from '../../../gateway/store/ledger/reader.ts';
import { denialFields } from '../../../gateway/store/ledger/row.ts';
import { verifyLedger } from '../../../gateway/store/ledger/verify.ts';
import { NO_POSTGRES, Postgres, sql } from '../../support/postgres.ts';
import { Site } from '../../support/site.ts';

export const STORES = NO_POSTGRES ? ['files'] : ['files', 'postgresql'];
export const HOUR = 3_600_000;

/** A denial of a tenant, or of a caller with no valid token where `tenant` is null. */
export function entry({ tenant = 'acme', actor = undefined, ...rest } = {}) {
  const caller = tenant === null ? undefined : { tenant, issuer: 'local', subject: `${tenant}-client`, actor };
  return { ref: newRef(), cause: 'missing-class', detail: {}, tool: 'cost_show', caller, shadow: false, ...rest };
}

/** Gives a function that starts the test file's cluster the first time it is called. */
export function sharedCluster() {
  let starting;
  afterAll(async () => (await starting)?.close());
  return () => {
    starting ??= Postgres.create();
    return starting;
  };
}

/** An empty ledger in a site of its own, with ways to fill it, read it and damage it. */
export async function emptyLedger(kind, cluster = undefined) {
  const url = kind === 'postgresql' ? await (await cluster()).createDatabase() : undefined;
  const site = new Site({ settings: url ? { store: { url } } : {} });
  onTestFinished(() => site.close());
  const settings = loadSettings(site.path('rowfence.yaml'));
  await createLedger(settings);
  const store = closedAfterTest(await openLedgerStore(settings));
  const reader = new LedgerReader(store);
  const path = (segment) => site.path('.rowfence/ledger', `${segment}.jsonl`);
  const reports = [];

  return {
    url,
    site,
    settings,
    store,
    reader,
    reports,
    path,
    open: async () => closedAfterTest(await openLedger(settings, (msg, fields) => reports.push({ msg, ...fields }))),
    verify: (required = []) => verifyLedger(store, required),
    rows: async (filter = {}) => (await reader.page(filter, 100_000)).rows,
    segments: async () => (await store.segments()).map(({ name }) => name),

    /** One process's chain, as a function that writes entries at a chosen time. */
    async process() {
      const chain = new Chain(closedAfterTest(await openSink(settings)));
      return (at, ...entries) => chain.append(entries.map(denialFields), at);
    },

    /** Replaces a segment's lines with what `change` makes of them. With none left, the segment is gone. */
    async rewrite(segment, change) {
      if (!url) {
        const lines = change(readFileSync(path(segment), 'utf8').trimEnd().split('\n'));
        return lines.length > 0 ? writeFileSync(path(segment), `${lines.join('\n')}\n`) : rmSync(path(segment));
      }
      const lines = change((await store.lines(segment)).map(({ line }) => line));
      await sql(url, 'DELETE FROM rowfence.ledger WHERE segment = $1 AND seq > $2', [segment, lines.length]);
      for (const [index, line] of lines.entries()) {
        await sql(url, 'UPDATE rowfence.ledger SET line = $3 WHERE segment = $1 AND seq = $2', [
          segment,
          index + 1,
          line,
        ]);
      }
    },
  };
}

export function closedAfterTest(resource) {
  onTestFinished(() => resource.close());
  return resource;
}
