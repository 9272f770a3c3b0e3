import type { z } from 'zod';
import type { IssuerSettings } from '../../config/settings.ts';
import { amend, overlapWarnings, readAmendment } from '../../store/bindings/amendment.ts';
import { bindingHolder, issuerNamed, requireFuture, toChange } from '../../store/bindings/enrolment.ts';
import type { Holdings } from '../../store/bindings/holdings.ts';
import { isInForce } from '../../store/bindings/read-rows.ts';
import { type Change, grantsTheSame, type Holder, type Row, revocation } from '../../store/bindings/row.ts';
import type { Key } from './keys.ts';
import { type amendmentBody, type bindingBody, type enrolmentBody, LIMITS, type listQuery } from './messages.ts';
import { Refusal, type Reply } from './refusal.ts';
import { type Conditions, etagOf } from './request.ts';
import type { Turns } from './turns.ts';

/** A request about one subject, with its key checked. */
export interface Asked {
  readonly key: Key;
  readonly subject: string;
  readonly issuer?: string | undefined;
  readonly conditions: Conditions;
  hasLeft(): boolean;
  /** Told of the row that the request wrote. */
  wrote(row: Row): void;
}

/** What the API does to bindings, and what each key may see and change of them. */
export class Bindings {
  #sorted: string[] = [];

  constructor(
    private readonly turns: Turns,
    private readonly issuers: readonly IssuerSettings[],
    private readonly warningsFor: (row: Row) => string[],
  ) {}

  async get(asked: Asked): Promise<Reply> {
    const holder = bindingHolder(asked, this.issuers);
    const held = await this.turns.read();
    const row = held.inForce(holder, Date.now());
    if (!row || !isOwn(asked.key, held, row)) throw notFound();
    asked.conditions.requireMatch(row);
    return asked.conditions.isKnown(row) ? { status: 304, headers: { etag: etagOf(row) } } : this.#shown(200, row);
  }

  async put(asked: Asked, body: z.output<typeof enrolmentBody>): Promise<Reply> {
    const now = Date.now();
    const given = Object.fromEntries(Object.entries(body).filter(([, value]) => value !== null));
    const { subject, issuer } = asked;
    const change = toChange({ ...given, streams: body.streams, kind: 'binding', subject, issuer }, this.issuers, now);
    requireFuture(change, now);
    requireWithin(asked.key, change.streams);
    const { before, after } = await this.#change(asked, change, () => change);
    return this.#shown(before ? 200 : 201, after);
  }

  async patch(asked: Asked, body: z.output<typeof amendmentBody>): Promise<Reply> {
    const holder = bindingHolder(asked, this.issuers);
    const amendment = readAmendment('binding', body);
    requireWithin(asked.key, [...amendment.grant, ...amendment.ungrant]);
    const { after } = await this.#change(asked, holder, (before) => {
      if (!before) throw notFound();
      const change = amend(before, amendment);
      if (change.streams.length <= Math.max(LIMITS.names, before.streams.length)) return change;
      throw new Refusal(400, `grant: the binding would hold more than ${LIMITS.names} names. Grant a branch.`);
    });
    return this.#shown(200, after, overlapWarnings(after, amendment));
  }

  async delete(asked: Asked): Promise<Reply> {
    await this.#change(asked, bindingHolder(asked, this.issuers), (before) => {
      if (!before) throw notFound();
      return revocation(before);
    });
    return { status: 204 };
  }

  /** A cursor is the last holder shown, so a subject that stays in force is on exactly one page whatever else changes. */
  async list(key: Key, { issuer, limit, cursor = '' }: z.output<typeof listQuery>): Promise<Reply> {
    const issuers = issuer === undefined ? this.issuers : [issuerNamed(issuer, this.issuers)];
    const last = Buffer.from(cursor, 'base64url').toString();
    if (cursor !== '' && !last.startsWith('["binding",')) throw new Refusal(400, 'cursor: give the "next" of a page.');
    const held = await this.turns.read();
    // No holder is ever dropped, and a map keeps its order, so the ones not yet sorted are its last.
    if (this.#sorted.length < held.byKey.size) {
      this.#sorted = this.#sorted.concat([...held.byKey.keys()].slice(this.#sorted.length)).sort();
    }
    const now = Date.now();
    const bindings = [];
    let [characters, shown] = [0, ''];
    for (const holder of this.#sorted) {
      const row = holder > last ? held.byKey.get(holder) : undefined;
      if (!row || !issuers.some((one) => one.issuer === row.issuer)) continue;
      if (!isInForce(row, now) || !isOwn(key, held, row)) continue;
      if (bindings.length === limit || characters > LIMITS.pageCharacters) {
        return { status: 200, body: { bindings, next: Buffer.from(shown).toString('base64url') } };
      }
      bindings.push(bodyOf(row));
      characters += row.streams.join().length;
      shown = holder;
    }
    return { status: 200, body: { bindings, next: null } };
  }

  /** Every write goes through here, and is judged against the latest row under the store's lock. */
  async #change(asked: Asked, holder: Holder, next: (before: Row | undefined) => Change) {
    const { key, conditions } = asked;
    let before: Row | undefined;
    const decide = (held: Holdings) => {
      before = held.inForce(holder, Date.now());
      // Not a 404: that would tell whoever is off-boarding this subject that it has no access left.
      if (before && !isOwn(key, held, before)) {
        throw new Refusal(403, 'The subject holds names outside this key\'s "within". Use "rowfence identity".');
      }
      const change = next(before);
      // Its caller may since have revoked the subject some other way, which a late grant must not undo.
      if (change.action !== 'revoke' && asked.hasLeft()) throw new Refusal(408, 'The connection closed first.');
      conditions.requireMatch(before);
      if (conditions.isKnown(held.latest(holder))) {
        throw new Refusal(412, 'If-None-Match: the subject has a binding, or has had one.');
      }
      return before && grantsTheSame(before, change) ? undefined : change;
    };
    const written = await this.turns.write({ actor: key.name, holder, decide });
    if (written) asked.wrote(written);
    return { before, after: (written ?? before) as Row };
  }

  #shown(status: number, row: Row, more: readonly string[] = []): Reply {
    const warnings = [...more, ...this.warningsFor(row)];
    return { status, headers: { etag: etagOf(row) }, body: { ...bodyOf(row), warnings } };
  }
}

/** A binding with no streams stays with the keys that could see its last ones. */
function isOwn(key: Key, held: Holdings, row: Row): boolean {
  return key.outside(held.lastStreams(row)) === undefined;
}

function requireWithin(key: Key, streams: readonly string[]): void {
  const name = key.outside(streams);
  if (name !== undefined) throw new Refusal(403, `${name} is outside this key's "within".`);
}

function notFound(): Refusal {
  return new Refusal(404, 'The subject has no binding in force that this key may see.');
}

function bodyOf(row: Row): z.output<typeof bindingBody> {
  const { issuer = '', subject, tenant, streams, expires, redirect_uri, actor, at } = row;
  return { issuer, subject, tenant, streams, expires, redirect_uri, actor, at, etag: etagOf(row) };
}
