import type { NamedKey } from '../../config/keys.ts';
import type { Grants } from '../../core/access/principal.ts';
import type { Denial } from '../../core/denial.ts';
import { type Database, DatabaseError, SERVING_TIMEOUT_MS } from '../database/database.ts';
import { openDatabase } from '../database/schema.ts';
import { doneWithin, sharedRun } from '../waiting.ts';
import { type BindingStore, failed, holds, SOUND, unusable, type Verdict } from './binding-store.ts';
import { followChain, type Head, refollowChain } from './chain.ts';
import { GrantTable } from './grant-table.ts';
import { BINDINGS_SCHEMA, BINDINGS_TABLE, selectLines } from './postgres-log.ts';

/** How long a request waits for a database that failed the last time it was asked. */
const SECOND_CHANCE_MS = 250;

const GLANCE = `
  SELECT seq AS rows, right(line, 88) AS signature,
         (SELECT xmin::text FROM rowfence.bindings WHERE seq = 1) AS edition
  FROM rowfence.bindings ORDER BY seq DESC LIMIT 1`;

/** The last row's number and signature, and a value that changes when any row is updated or deleted. */
interface Glance {
  readonly rows: number;
  readonly signature: string;
  readonly edition: string | null;
}

const EMPTY: Glance = { rows: 0, signature: '', edition: null };

/** Serves from the table `rowfence.bindings`, and needs no right on it but SELECT. */
export class PostgresStore implements BindingStore {
  readonly #url: string;
  readonly #maxStaleMs: number;
  readonly #table = new GrantTable();
  #database: Database | undefined;
  #closed = false;
  /** What the database looked like when the table last agreed with it, and when that was asked. */
  #verified: { readonly glance: Glance; readonly at: number } | undefined;
  #last: { readonly glance: Glance; readonly verdict: Verdict } | undefined;
  /** Why the database could not be asked the last time, if it could not. */
  #away: Denial | undefined;

  /** Asks the database, in a query that starts after this call and that concurrent callers share. */
  readonly refresh = sharedRun(() => this.#look());

  constructor(
    { url, maxStaleMs }: { url: string; maxStaleMs: number },
    private readonly trustedKeys: () => Promise<NamedKey[]>,
  ) {
    this.#url = url;
    this.#maxStaleMs = maxStaleMs;
  }

  async current(): Promise<Grants | Denial> {
    const refreshed = this.refresh();
    const patience = this.#away ? SECOND_CHANCE_MS : SERVING_TIMEOUT_MS;
    if (!(this.#away && this.#mayBeStale()) && !(await doneWithin(refreshed, patience))) {
      this.#away ??= unusable(new DatabaseError({ message: `no answer within ${patience} ms` }));
    }
    const denial = this.#away && !this.#mayBeStale() ? this.#away : this.#last?.verdict.denial;
    return denial ?? this.#table.expire(Date.now());
  }

  head(): Head {
    return this.#table.head;
  }

  away(): string | undefined {
    return this.#away?.detail.reason;
  }

  async close(): Promise<void> {
    this.#closed = true;
    await this.#database?.close();
  }

  #mayBeStale(): boolean {
    return this.#verified !== undefined && performance.now() - this.#verified.at < this.#maxStaleMs;
  }

  async #look(): Promise<void> {
    const began = performance.now();
    try {
      const database = await this.#open();
      // A pooled connection may have died unnoticed, and then only its next use finds out.
      const ask = () => database.query<Glance>(GLANCE);
      const [glance = EMPTY] = await ask().catch(ask);
      if (!this.#last || !isSame(this.#last.glance, glance) || !holds(this.#last.verdict)) {
        this.#last = { glance, verdict: await this.#catchUp(database, glance) };
      }
      if (this.#last.verdict === SOUND) this.#verified = { glance, at: began };
      this.#away = undefined;
    } catch (error) {
      this.#away = unusable(error);
    }
  }

  /** Fetches only what is new, if no old row was touched; otherwise the whole table. */
  async #catchUp(database: Database, glance: Glance): Promise<Verdict> {
    const began = performance.now();
    const { head } = this.#table;
    const appended = this.#verified?.glance.edition === glance.edition && glance.rows > head.rows;
    const after = appended ? head.rows : 0;
    try {
      // Rows that came since the glance are left to the next one, which then finds a plain append.
      const lines = (await selectLines(database, after)).slice(0, glance.rows - after);
      const trust = { where: BINDINGS_TABLE, keys: await this.trustedKeys() };
      this.#table.add(await (appended ? followChain : refollowChain)(lines, head, trust));
      return SOUND;
    } catch (error) {
      if (error instanceof DatabaseError) throw error;
      return failed(error, began);
    }
  }

  async #open(): Promise<Database> {
    this.#database ??= await openDatabase(this.#url, BINDINGS_SCHEMA, SERVING_TIMEOUT_MS);
    if (this.#closed) await this.#database.close();
    return this.#database;
  }
}

function isSame(one: Glance, other: Glance): boolean {
  return one.rows === other.rows && one.signature === other.signature && one.edition === other.edition;
}
